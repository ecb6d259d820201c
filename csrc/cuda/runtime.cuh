// All that the kernels need of the CUDA runtime and of a GPU's own instructions. A test build swaps
// this file for one that runs the kernels on the host (tests/native/cuda_on_host.h).
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <string.h>

#include <stdexcept>

#include "../jobs.h"
#include "diagnosis.cuh"

namespace fastppr {
namespace {

constexpr uint32_t kGridSide = 65535;  // the most blocks in a grid's second or third direction
#if __CUDA_ARCH__ == 750
constexpr int kMostResidentThreads = 1024;  // on one multiprocessor
#else
constexpr int kMostResidentThreads = 1536;
#endif

inline void check(cudaError_t status, int device) {
  if (status == cudaSuccess) return;
  const std::string message = "fastppr's CUDA kernels cannot run: " + explain(status, device);
  cudaGetLastError();  // or the next launch would report this failure again
  throw std::runtime_error(message);
}

inline int multiprocessors(const Context& context) {
  int count = 0;
  check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, context.device),
        context.device);
  return count;
}

// Queues a kernel on the context's stream and does not wait for it. The caller has made the
// context's device current through torch; this copy of the runtime is linked statically and is told
// again.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), const Context& context, dim3 blocks, unsigned threads,
            const Arguments&... arguments) {
  check(cudaSetDevice(context.device), context.device);
  kernel<<<blocks, threads, 0, static_cast<cudaStream_t>(context.stream)>>>(arguments...);
  check(cudaGetLastError(), context.device);
}

// The `x` of the warp's thread `lane`, modulo 32. All 32 threads must call this together.
template <class T>
__device__ __forceinline__ T from_lane(T x, int lane) {
  int words[sizeof(T) / sizeof(int)];
  memcpy(words, &x, sizeof(T));
  for (int& word : words) word = __shfl_sync(~0u, word, lane);
  memcpy(&x, words, sizeof(T));
  return x;
}

// How many of the warp's threads pass true. All 32 must call this together.
__device__ __forceinline__ int lanes_with(bool condition) {
  return __popc(__ballot_sync(~0u, condition));
}

// Starts to bring a line into the cache, and takes no register for it.
__device__ __forceinline__ void prefetch(const void* address) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(__cvta_generic_to_global(address)));
}

// Counts this thread as one of `expected`, and tells the last that it is the last. That one can
// `read_published` what the others wrote before they came. The counter starts and ends at zero.
__device__ __forceinline__ bool arrives_last(unsigned* counter, unsigned expected) {
  unsigned earlier;
#if __CUDA_ARCH__ >= 700
  // Unlike __threadfence(), a release does not empty the L1 cache that other warps gather from.
  asm volatile("atom.release.gpu.inc.u32 %0, [%1], %2;"
               : "=r"(earlier)
               : "l"(counter), "r"(expected - 1)
               : "memory");
#else
  __threadfence();
  earlier = atomicInc(counter, expected - 1);
#endif
  return earlier == expected - 1;
}

// Reads from the L2 cache, which all multiprocessors share, and never from a stale line of L1.
template <class T>
__device__ __forceinline__ T read_published(const T* from) {
  int4 pieces[sizeof(T) / sizeof(int4)];
  const int4* next = reinterpret_cast<const int4*>(from);
  for (int4& piece : pieces) {
    asm volatile("ld.volatile.v4.s32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(piece.x), "=r"(piece.y), "=r"(piece.z), "=r"(piece.w)
                 : "l"(next++)
                 : "memory");
  }
  T x;
  memcpy(&x, pieces, sizeof(T));
  return x;
}

FASTPPR_INLINE void from_float16_pair(uint32_t pair, float& low, float& high) {
  __half2 halves;
  memcpy(static_cast<void*>(&halves), &pair, sizeof(pair));
  low = __low2float(halves);
  high = __high2float(halves);
}

FASTPPR_INLINE uint32_t to_float16_pair(float low, float high) {
  const __half2 halves = __floats2half2_rn(low, high);
  uint32_t pair;
  memcpy(&pair, &halves, sizeof(pair));
  return pair;
}

}  // namespace
}  // namespace fastppr
