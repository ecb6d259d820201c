// Dropout masks as a counter-based hash of (seed, step, id): nothing is stored, the backward pass
// regenerates them, and every device and thread count sees the same ones.
#pragma once

#include "matrix.h"

namespace fastppr {

// SplitMix64's finaliser.
FASTPPR_INLINE uint64_t mix64(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ull;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebull;
  return x ^ (x >> 31);
}

struct Dropout {
  const int64_t* seed;  // one element on the kernel's device; null for no dropout
  double rate;          // in [0, 1]

  // What the survivors are multiplied by.
  FASTPPR_INLINE double gain() const { return !seed ? 1 : rate < 1 ? 1 / (1 - rate) : 0; }
};

class Mask {
 public:
  FASTPPR_INLINE Mask(const Dropout& dropout, int64_t step) {
    if (!dropout.seed) return;
    const uint64_t key = mix64(mix64(*dropout.seed) + 0x9e3779b97f4a7c15ull * (step + 1));
    first_ = uint32_t(key);
    second_ = uint32_t(key >> 32);
    threshold_ = int32_t(dropout.rate * (1 << 30));
  }

  // Two keyed multiply rounds in 32 bits, so that compilers vectorise loops over ids. With one key,
  // any two masks would be permutations of each other.
  FASTPPR_INLINE bool keeps(uint32_t id) const {
    uint32_t x = id ^ first_;
    x = (x ^ (x >> 16)) * 0x7feb352du + second_;
    x = (x ^ (x >> 15)) * 0x846ca68bu;
    return int32_t(x >> 2) >= threshold_;
  }

 private:
  uint32_t first_ = 0, second_ = 0;
  int32_t threshold_ = 0;
};

}  // namespace fastppr
