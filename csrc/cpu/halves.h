// A vector of bfloat16 numbers, and its conversions to and from float (see passes.h).
#pragma once

// clang-format off
#include "vector.h"  // before passes.h, whose templates call its functions
#include "../passes.h"
// clang-format on

namespace fastppr {
namespace {

template <int Lanes>
struct Halves {
  using Floats = Vector<float, 4 * Lanes>;
  using Words = Vector<uint32_t, 4 * Lanes>;
  using Bits = Vector<uint16_t, 2 * Lanes>;
  Bits bits;

  FASTPPR_INLINE Floats widened() const {
    // GCC would widen each half of the vector by itself.
#ifdef __AVX512F__
    if constexpr (Lanes == 16)
      return Floats(Words(_mm512_maskz_cvtepu16_epi32(0xffff, __m256i(bits))) << 16);
#endif
#ifdef __AVX2__
    if constexpr (Lanes == 8) return Floats(Words(_mm256_cvtepu16_epi32(__m128i(bits))) << 16);
#endif
    const Words words = converted<Words>(bits) << 16;
    return load<Floats>(&words, 1);
  }

  static FASTPPR_INLINE Halves nearest(Floats x) {
    return {converted<Bits>(nearest_bfloat16(x, load<Words>(&x, 1)))};
  }

 private:
  template <class To, class From>
  static FASTPPR_INLINE To converted(From x) {
    if constexpr (Lanes == 1) {
      return To(x);
    } else {
      return __builtin_convertvector(x, To);
    }
  }
};

template <int Lanes>
FASTPPR_INLINE void stream(Halves<Lanes>* to, Halves<Lanes> x) {
  stream(&to->bits, x.bits);
}

}  // namespace
}  // namespace fastppr
