// All calls into the CUDA runtime that a job makes. Launches are what an eager call on a small
// graph waits for, so a job asks the runtime one question and then only launches.
#pragma once

#ifdef FASTPPR_EMULATE
#include "cuda_on_host.h"
#else
#include "diagnosis.cuh"
#include "instructions.cuh"
#endif

#include <map>
#include <stdexcept>

#include "../jobs.h"
#include "schedule.h"

// CUDA 11.8 can launch early, but a CUDA graph can record that only since 12.3.
#define FASTPPR_EARLY_SINCE 12030

namespace fastppr {
namespace {

// A job's way to the caller's stream. Nothing here waits.
class Queue {
 public:
  // The caller has made the job's device current through torch. This copy of the runtime is linked
  // statically, and nearly always agrees.
  explicit Queue(const Context& context)
      : device_(context.device), stream_(static_cast<cudaStream_t>(context.stream)) {
    int current = -1;
    check(cudaGetDevice(&current));
    if (current != device_) check(cudaSetDevice(device_));
  }

  // All kernels lie in one image, so any one stands for them all.
  template <class Argument>
  Gpu describe_gpu(void (*kernel)(Argument)) const {
    thread_local std::map<int, Gpu> known;
    Gpu& gpu = known[device_];
    if (gpu.multiprocessors > 0) return gpu;
    int multiprocessors = 0, driver = 0;
    cudaFuncAttributes code;
    check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device_));
    check(cudaDriverGetVersion(&driver));
    check(cudaFuncGetAttributes(&code, kernel));
    // A new GPU also runs code that was compiled for an older one, and that code would not wait.
    const bool waits = code.ptxVersion >= 90;
    gpu = {multiprocessors, waits && least(driver, CUDART_VERSION) >= FASTPPR_EARLY_SINCE};
    return gpu;
  }

  // An `early` kernel may start as soon as the one before it has called `let_next_start`. It must
  // call `wait_for_previous` before it touches what that one, or any before it, may still write.
  template <class Argument>
  void launch(void (*kernel)(Argument), dim3 blocks, const Argument& argument,
              [[maybe_unused]] bool early = false) const {
#if CUDART_VERSION >= FASTPPR_EARLY_SINCE
    if (early) {
      cudaLaunchAttribute overlap{};
      overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
      overlap.val.programmaticStreamSerializationAllowed = 1;
      const cudaLaunchConfig_t config{blocks, kBlock, 0, stream_, &overlap, 1};
      return check(cudaLaunchKernelEx(&config, kernel, argument));
    }
#endif
    void* arguments[] = {const_cast<Argument*>(&argument)};
    // Toolkits up to 12.4 cannot deduce the kernel's type.
    check(cudaLaunchKernel<void(Argument)>(kernel, blocks, kBlock, arguments, 0, stream_));
  }

 private:
  void check(cudaError_t status) const {
    if (status == cudaSuccess) return;
    const std::string message = "fastppr's CUDA kernels cannot run: " + explain(status, device_);
    cudaGetLastError();  // or a later call would report this failure again
    throw std::runtime_error(message);
  }

  const int device_;
  const cudaStream_t stream_;
};

}  // namespace
}  // namespace fastppr
