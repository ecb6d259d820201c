// The backends in this build.
#pragma once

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

// Null in a build without CUDA.
inline const Backend* device_backend() {
#ifdef FASTPPR_CUDA_ARCHITECTURES
  return &cuda::backend;
#else
  return nullptr;
#endif
}

}  // namespace fastppr
