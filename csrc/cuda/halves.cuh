// A vector of bfloat16 numbers, and its conversions to and from float (see passes.h).
#pragma once

#include "vector.cuh"

namespace fastppr {
namespace {

template <int Lanes>
struct alignas(2 * Lanes) HalvesOf {
  using Element = uint16_t;
  using Number = float;
  using Wide = Vector<float, Lanes>;
  static constexpr int kLanes = Lanes;
  uint32_t pairs[kLanes / 2];  // a register each; the first of a pair is the low half

  FASTPPR_INLINE Wide widened() const {
    Wide x;
    for (int i = 0; i < kLanes; ++i) {
      const uint32_t bits = i % 2 ? pairs[i / 2] & 0xffff0000 : pairs[i / 2] << 16;
      memcpy(&x[i], &bits, sizeof(bits));
    }
    return x;
  }

  static FASTPPR_INLINE HalvesOf nearest(Wide x) {
    HalvesOf halves{};
    for (int i = 0; i < kLanes; ++i) {
      uint32_t bits;
      memcpy(&bits, &x[i], sizeof(bits));
      halves.pairs[i / 2] |= nearest_bfloat16(x[i], bits) << 16 * (i % 2);
    }
    return halves;
  }
};

using Halves = HalvesOf<8>;  // the 16 bytes of an iterate that one thread moves

}  // namespace
}  // namespace fastppr
