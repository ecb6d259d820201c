// The 16 bytes of a row that one thread moves in one instruction, and the loops that share out
// work.
#pragma once

#include <cmath>

#include "../passes.h"
#include "queue.cuh"

namespace fastppr {
namespace {

// The kernels are templates over a stored vector S, which is this or `Halves`. S::Element is one
// stored number, and S::Wide holds them all as sums do, each an S::Number.
template <class T, int Lanes = 16 / sizeof(T)>
struct alignas(16) Vector {
  using Element = T;
  using Number = T;
  using Wide = Vector;
  static constexpr int kLanes = Lanes;
  T lanes[kLanes];

  FASTPPR_INLINE T& operator[](int i) { return lanes[i]; }
  FASTPPR_INLINE T operator[](int i) const { return lanes[i]; }

  friend FASTPPR_INLINE Vector operator+(Vector x, Vector y) {
    for (int i = 0; i < kLanes; ++i) x[i] += y[i];
    return x;
  }
  friend FASTPPR_INLINE Vector operator*(T a, Vector x) {
    for (int i = 0; i < kLanes; ++i) x[i] *= a;
    return x;
  }
  friend FASTPPR_INLINE Vector multiply_add(T a, Vector x, Vector y) {
    for (int i = 0; i < kLanes; ++i) y[i] = std::fma(a, x[i], y[i]);
    return y;
  }
  friend FASTPPR_INLINE Vector clamped(Vector x, T low, T high) {
    for (int i = 0; i < kLanes; ++i) x[i] = x[i] < low ? low : x[i] > high ? high : x[i];
    return x;
  }
};

template <class S>
using Number = typename S::Number;
template <class S>
using Wide = typename S::Wide;

// Kernels loop over their work, so a grid of any size is right.
inline unsigned grid_of(int64_t blocks, int64_t limit = 1 << 30) {
  return unsigned(std::clamp<int64_t>(blocks, 1, limit));
}
inline unsigned grid_for(int64_t items) { return grid_of(divide_up(items, kBlock)); }

template <class Work>
__device__ void for_each_item(int64_t items, Work work) {
  const int64_t stride = int64_t(gridDim.x) * kBlock;
  for (int64_t i = int64_t(blockIdx.x) * kBlock + threadIdx.x; i < items; i += stride) work(i);
}

}  // namespace
}  // namespace fastppr
