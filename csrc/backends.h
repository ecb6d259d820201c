// The backends in this build.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "jobs.h"

namespace fastppr {

namespace baseline {
extern const Backend backend;
}
namespace avx2 {
extern const Backend backend;
}
namespace avx512 {
extern const Backend backend;
}
namespace cuda {
extern const Backend backend;
}

// Those that can run on this processor, the fastest last.
inline std::vector<const Backend*> host_backends() {
  std::vector<const Backend*> found;
#ifdef FASTPPR_EMULATE  // a test build: the CUDA kernels, and AVX-512's code in baseline
                        // instructions
  found.push_back(&cuda::backend);
  found.push_back(&avx512::backend);
#endif
  found.push_back(&baseline::backend);
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    found.push_back(&avx2::backend);
#ifndef FASTPPR_EMULATE
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl")) {
      found.push_back(&avx512::backend);
    }
#endif
  }
#endif
  return found;
}

constexpr const char* kHowToBuildWithCuda =
    "Put nvcc on PATH or set CUDA_HOME, then run `FASTPPR_CUDA=1 pip install --force-reinstall "
    "--no-deps --no-cache-dir .` in its source folder.";

// A test build serves a device's jobs too, from host memory.
inline const Backend* device_backend() {
#if defined(FASTPPR_CUDA_ARCHITECTURES) || defined(FASTPPR_EMULATE)
  return &cuda::backend;
#else
  throw std::runtime_error(std::string("got a CUDA tensor, but fastppr was built without CUDA. ") +
                           kHowToBuildWithCuda);
#endif
}

}  // namespace fastppr
