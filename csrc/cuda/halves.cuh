// Eight 16-bit numbers, and their conversions to and from float (see passes.h).
#pragma once

#include "vector.cuh"

namespace fastppr {
namespace {

struct alignas(16) Halves {
  using Element = uint16_t;
  using Number = float;
  using Wide = Vector<float, 8>;
  static constexpr int kLanes = 8;
  uint32_t pairs[kLanes / 2];  // a register each; the first of a pair is the low half

  FASTPPR_INLINE Wide as_float16() const {
    Wide x;
    for (int i = 0; i < kLanes; i += 2) from_float16_pair(pairs[i / 2], x[i], x[i + 1]);
    return x;
  }
  static FASTPPR_INLINE Halves to_float16(Wide x) {
    Halves halves;
    for (int i = 0; i < kLanes; i += 2) halves.pairs[i / 2] = to_float16_pair(x[i], x[i + 1]);
    return halves;
  }

  FASTPPR_INLINE Wide as_bfloat16() const {
    Wide x;
    for (int i = 0; i < kLanes; ++i) {
      const uint32_t bits = i % 2 ? pairs[i / 2] & 0xffff0000 : pairs[i / 2] << 16;
      memcpy(&x[i], &bits, sizeof(bits));
    }
    return x;
  }
  static FASTPPR_INLINE Halves to_bfloat16(Wide x) {
    Halves halves{};
    for (int i = 0; i < kLanes; ++i) {
      uint32_t bits;
      memcpy(&bits, &x[i], sizeof(bits));
      const uint32_t nearest = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;  // ties go to even
      halves.pairs[i / 2] |= (x[i] == x[i] ? nearest : 0x7fc0) << 16 * (i % 2);
    }
    return halves;
  }
};

}  // namespace
}  // namespace fastppr
