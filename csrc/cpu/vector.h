// SIMD vectors through GCC's and Clang's vector extensions.
//
// Contraction is off for the whole build and fusing is explicit, so that a column's bits do not
// depend on which template instance computes it.
#pragma once

#include <cmath>
#include <cstring>
#include <type_traits>

#include "../matrix.h"

#ifdef __x86_64__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace fastppr {
namespace {

template <class T, int Bytes>
struct VectorOf {
  typedef T type __attribute__((vector_size(Bytes)));
};
// One lane is a plain number: GCC would keep a vector of one in memory.
template <class T, int Bytes>
using Vector = std::conditional_t<Bytes == sizeof(T), T, typename VectorOf<T, Bytes>::type>;

template <class V, class T>
FASTPPR_INLINE V splat(T x) {
  return x - V{};
}

template <class T, class V>
FASTPPR_INLINE V multiply_add(T scalar, V x, V y) {
  const V a = splat<V>(scalar);
#ifdef __aarch64__
  if constexpr (std::is_same_v<V, T>) {
    return std::fma(a, x, y);
  } else if constexpr (sizeof(V) == 16 && std::is_same_v<T, float>) {
    return vfmaq_f32(y, a, x);
  } else if constexpr (sizeof(V) == 16) {
    return vfmaq_f64(y, a, x);
  } else {
    for (size_t i = 0; i < sizeof(V) / sizeof(T); ++i) y[i] = std::fma(scalar, x[i], y[i]);
    return y;
  }
#elif defined(__FMA__)
  constexpr bool kFloat = std::is_same_v<T, float>;
  if constexpr (std::is_same_v<V, T>) return std::fma(a, x, y);
  if constexpr (sizeof(V) == 8 && kFloat) {
    return V{std::fma(scalar, x[0], y[0]), std::fma(scalar, x[1], y[1])};
  }
  if constexpr (sizeof(V) == 16 && kFloat) return _mm_fmadd_ps(a, x, y);
  if constexpr (sizeof(V) == 16 && !kFloat) return _mm_fmadd_pd(a, x, y);
  if constexpr (sizeof(V) == 32 && kFloat) return _mm256_fmadd_ps(a, x, y);
  if constexpr (sizeof(V) == 32 && !kFloat) return _mm256_fmadd_pd(a, x, y);
#ifdef __AVX512F__
  if constexpr (sizeof(V) == 64 && kFloat) return _mm512_fmadd_ps(a, x, y);
  if constexpr (sizeof(V) == 64 && !kFloat) return _mm512_fmadd_pd(a, x, y);
#endif
#endif
  return a * x + y;
}

template <class T, class V>
FASTPPR_INLINE V clamped(V x, T low, T high) {
  x = x < low ? splat<V>(low) : x;
  return x > high ? splat<V>(high) : x;
}

template <class T, class V>
FASTPPR_INLINE T sum_of_lanes(V x) {
  if constexpr (sizeof(V) == 2 * sizeof(T)) {
    return x[0] + x[1];
  } else {
    Vector<T, sizeof(V) / 2> halves[2];
    std::memcpy(halves, &x, sizeof(V));
    return sum_of_lanes<T>(halves[0] + halves[1]);
  }
}

// Unaligned access to the first `count` lanes; the others read as zero.
template <class V, class T>
FASTPPR_INLINE V load(const T* from, int64_t count = sizeof(V) / sizeof(T)) {
  V x{};
  std::memcpy(static_cast<void*>(&x), from, count * sizeof(T));
  return x;
}

template <class V, class T>
FASTPPR_INLINE void store(T* to, V x, int64_t count = sizeof(V) / sizeof(T)) {
  std::memcpy(to, &x, count * sizeof(T));
}

// An aligned store that bypasses the cache, so the line is not read first. Other threads see it
// after `end_streaming`.
template <class V>
FASTPPR_INLINE void stream(V* to, V x) {
#ifdef __AVX512F__
  if constexpr (sizeof(V) == 64) return _mm512_stream_ps(reinterpret_cast<float*>(to), __m512(x));
#endif
#ifdef __AVX__
  if constexpr (sizeof(V) == 32) return _mm256_stream_ps(reinterpret_cast<float*>(to), __m256(x));
#endif
#ifdef __x86_64__
  if constexpr (sizeof(V) == 16) return _mm_stream_ps(reinterpret_cast<float*>(to), __m128(x));
#endif
  *to = x;
}

FASTPPR_INLINE void end_streaming() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

}  // namespace
}  // namespace fastppr
