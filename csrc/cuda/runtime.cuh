// All that the kernels need of the CUDA runtime. A test build swaps this file for one that runs
// them on the host (tests/native/cuda_on_host.h).
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "../jobs.h"

namespace fastppr {
namespace {

inline void check(cudaError_t status) {
  if (status != cudaSuccess) {
    throw std::runtime_error(std::string("fastppr's CUDA kernel failed: ") +
                             cudaGetErrorString(status));
  }
}

// Queues a kernel on the context's stream and does not wait for it. The caller has made the
// context's device current through torch; this copy of the runtime is linked statically and is told
// again.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), const Context& context, unsigned blocks,
            unsigned threads, const Arguments&... arguments) {
  check(cudaSetDevice(context.device));
  kernel<<<blocks, threads, 0, static_cast<cudaStream_t>(context.stream)>>>(arguments...);
  check(cudaGetLastError());
}

}  // namespace
}  // namespace fastppr
