// Vectors of 16-bit numbers, and their conversions to and from vectors of float (see passes.h).
#pragma once

#include "vector.h"

namespace fastppr {
namespace {

// Without instructions for the conversions, 16-bit iterates would be slower than float.
#if defined(__F16C__) || defined(__aarch64__)
constexpr bool kHasHalves = true;
#else
constexpr bool kHasHalves = false;
#endif

template <int Lanes>
struct Halves {
  using Floats = Vector<float, 4 * Lanes>;
  using Words = Vector<uint32_t, 4 * Lanes>;
  using Bits = Vector<uint16_t, 2 * Lanes>;
  Bits bits;

#ifdef __F16C__
  FASTPPR_INLINE Floats as_float16() const {
    if constexpr (Lanes == 8) return _mm256_cvtph_ps(__m128i(bits));
#ifdef __AVX512F__
    if constexpr (Lanes == 16) return _mm512_maskz_cvtph_ps(0xffff, __m256i(bits));
#endif
  }
  static FASTPPR_INLINE Halves to_float16(Floats x) {
    if constexpr (Lanes == 8) return {Bits(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT))};
#ifdef __AVX512F__
    if constexpr (Lanes == 16) {
      return {Bits(_mm512_maskz_cvtps_ph(0xffff, x, _MM_FROUND_TO_NEAREST_INT))};
    }
#endif
  }
#elif defined(__aarch64__)
  using Native = Vector<__fp16, 2 * Lanes>;
  FASTPPR_INLINE Floats as_float16() const { return __builtin_convertvector(Native(bits), Floats); }
  static FASTPPR_INLINE Halves to_float16(Floats x) {
    return {Bits(__builtin_convertvector(x, Native))};
  }
#endif

  FASTPPR_INLINE Floats as_bfloat16() const {
    return Floats(__builtin_convertvector(bits, Words) << 16);
  }
  static FASTPPR_INLINE Halves to_bfloat16(Floats x) {
    const Words rounded = Words(x) + 0x7fff + (Words(x) >> 16 & 1);  // to nearest, ties to even
    return {__builtin_convertvector((x == x ? rounded : Words{} + 0x7fc00000) >> 16, Bits)};
  }
};

template <int Lanes>
FASTPPR_INLINE void stream(Halves<Lanes>* to, Halves<Lanes> x) {
  stream(&to->bits, x.bits);
}

}  // namespace
}  // namespace fastppr
