// All that the kernels need of a GPU's own instructions. A test build swaps this file, and the CUDA
// runtime, for one that runs the kernels on the host (tests/native/cuda_on_host.h).
#pragma once

#include <cuda_runtime.h>
#include <stdint.h>
#include <string.h>

namespace fastppr {
namespace {

constexpr uint32_t kGridSide = 65535;  // the most blocks in a grid's second or third direction
#if __CUDA_ARCH__ == 750
constexpr int kMostResidentThreads = 1024;  // on one multiprocessor
#else
constexpr int kMostResidentThreads = 1536;
#endif

// The two ends of an early launch (see queue.cuh). After any other launch they do nothing.
__device__ __forceinline__ void let_next_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ __forceinline__ void wait_for_previous() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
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

}  // namespace
}  // namespace fastppr
