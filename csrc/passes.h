// A Chain as passes over three buffers, and the arithmetic that ends each row. Both backends use
// it.
//
// The passes iterate on y = right · x, so an unweighted matrix needs no values:
//
//   pack     y = right · input, renumbered and padded to whole vectors
//   K steps  S = Σ w · y[column], then `finish_row`
//   unpack   output = left · (the last step's rows) + b · input
//
// Unpacking adds the caller's own input, so nodes whose scale is zero keep their teleport term.
// V is a vector of T with +, scalar *, and the functions `multiply_add` and `clamped`.
// S is a vector as it is stored: V itself, or as many bfloat16 numbers, which have the conversions
// `widened` and `nearest`.
#pragma once

#include <type_traits>

#include "jobs.h"

namespace fastppr {
namespace {

template <class V, class S>
FASTPPR_INLINE V widened(S x) {
  if constexpr (std::is_same_v<S, V>) {
    return x;
  } else {
    return x.widened();
  }
}

template <class S, class V>
FASTPPR_INLINE S narrowed(V x) {
  if constexpr (std::is_same_v<S, V>) {
    return x;
  } else {
    return S::nearest(x);
  }
}

// The bits of the bfloat16 nearest to `x`, whose own bits are given. Ties go to even.
template <class Floats, class Words>
FASTPPR_INLINE Words nearest_bfloat16(Floats x, Words bits) {
  return x == x ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : Words{} + 0x7fc0;
}

// One step is its own adjoint form.
FASTPPR_INLINE bool runs_backwards(const Chain& job) { return job.adjoint && job.step_count > 1; }

enum class Ending {
  kHorner,      // out = a m S + b base
  kThreeTerm,   // ... + c out
  kClamped,     // Horner, clamped to right · [low, high]
  kAdjoint,     // out = a m S, sums += b S
  kLast,        // sums = a S
  kLastAdjoint  // sums += a S
};

// Rows of the buffers are `stride` elements apart. Each buffer that is gathered from ends with a
// row of zeros, at index `columns`, which stands in for dropped entries.
template <class T>
struct Buffers {
  T *base, *ping, *pong;  // vectors of type S
  T* sums;                // the last step's rows; with full precision it is one of the three above
  T* parts;               // [part_count, stride]
  T *middle, *right;      // [rows] left · right and right, renumbered; unused by a single step
};

// Lays the buffers out in `memory`, which may be null to ask for the size only.
template <class T>
size_t carve(const Chain& job, int64_t stride, void* memory, Buffers<T>& buffers) {
  const Matrix& m = job.matrix;
  const int64_t several = job.step_count > 1;
  size_t used = 0;
  auto take = [&](int64_t elements) {
    T* start = memory ? reinterpret_cast<T*>(static_cast<char*>(memory) + used) : nullptr;
    used += (elements * sizeof(T) + 127) / 128 * 128;
    return start;
  };
  const bool halves = job.format == Format::kBfloat16, backwards = runs_backwards(job);
  auto take_iterate = [&](int64_t rows) { return take(rows * stride / (halves ? 2 : 1)); };
  buffers.base = take_iterate(halves && backwards ? 0 : m.columns + 1);
  buffers.ping = take_iterate(m.rows + 1);
  buffers.pong = take_iterate(several * (m.rows + 1));
  T* const last = job.step_count % 2 ? buffers.ping : buffers.pong;
  buffers.sums = halves ? take(m.rows * stride) : backwards ? buffers.base : last;
  buffers.parts = take(m.part_count * stride);
  buffers.middle = take(several * m.rows);
  buffers.right = take(several * m.rows);
  return used;
}

template <class T>
struct Pass {
  Ending ending;
  T a, b, c, low, high;
  int64_t mask_step;
  const T* in;
  T *out, *base, *sums, *parts;
  const T *middle, *right, *values;
};

template <class T>
Pass<T> plan_pass(const Chain& job, const Buffers<T>& buffers, int64_t k) {
  const bool backwards = runs_backwards(job), last = k + 1 == job.step_count;
  const int64_t index = backwards ? job.step_count - 1 - k : k;
  const Step& step = job.steps[index];
  const double a = step.a * job.dropout.gain();
  Pass<T> pass{};
  if (backwards) {
    pass.ending = last ? Ending::kLastAdjoint : Ending::kAdjoint;
  } else if (last) {
    pass.ending = Ending::kLast;
  } else if (job.clamp) {
    pass.ending = Ending::kClamped;
  } else {
    pass.ending = k >= 2 && step.c != 0 ? Ending::kThreeTerm : Ending::kHorner;
  }
  pass.a = T(a);
  pass.b = T(backwards && !last ? a * job.steps[index - 1].b : step.b);
  pass.c = T(step.c);
  pass.low = T(job.low);
  pass.high = T(job.high);
  pass.mask_step = job.first_step + index;
  pass.in = k == 0 && !backwards ? buffers.base : k % 2 ? buffers.ping : buffers.pong;
  pass.out = k % 2 ? buffers.pong : buffers.ping;
  pass.base = buffers.base;
  pass.sums = buffers.sums;
  pass.parts = buffers.parts;
  pass.middle = buffers.middle;
  pass.right = buffers.right;
  pass.values = static_cast<const T*>(job.values);
  return pass;
}

template <class T>
FASTPPR_INLINE T scale_of(const void* scales, int64_t node) {
  return scales ? static_cast<const T*>(scales)[node] : T(1);
}

// Packs `x`, one vector of the input, at vector `at` of the buffers.
template <class T, class V, class S = V>
FASTPPR_INLINE void pack_vector(bool backwards, const Buffers<T>& buffers, int64_t at, T right,
                                V x) {
  reinterpret_cast<S*>(backwards ? buffers.pong : buffers.base)[at] = narrowed<S>(right * x);
  if (backwards) reinterpret_cast<V*>(buffers.sums)[at] = V{};
}

template <class T>
FASTPPR_INLINE void pack_scales(const Chain& job, const Buffers<T>& buffers, int64_t row,
                                int64_t node) {
  const T right = scale_of<T>(job.right, node);
  buffers.middle[row] = scale_of<T>(job.left, node) * right;
  if (job.clamp) buffers.right[row] = right;
}

struct Assign {
  template <class V>
  FASTPPR_INLINE void operator()(V* to, V x) const {
    *to = x;
  }
};

// Ends N vectors of one row, from vector `at` of the buffers on. `write` stores what is not read
// first.
template <int N, class T, class V, class S = V, class Write = Assign>
FASTPPR_INLINE void finish_row(const Pass<T>& p, int64_t row, int64_t at, const V* sum,
                               Write write = {}) {
  S* out = reinterpret_cast<S*>(p.out) + at;
  const S* base = reinterpret_cast<const S*>(p.base) + at;
  V* sums = reinterpret_cast<V*>(p.sums) + at;
  if (p.ending == Ending::kHorner) {
    const T a = p.a * p.middle[row];
    for (int v = 0; v < N; ++v) {
      write(out + v, narrowed<S>(multiply_add(a, sum[v], p.b * widened<V>(base[v]))));
    }
  } else if (p.ending == Ending::kAdjoint) {
    const T a = p.a * p.middle[row];
    for (int v = 0; v < N; ++v) {
      write(out + v, narrowed<S>(a * sum[v]));
      sums[v] = multiply_add(p.b, sum[v], sums[v]);
    }
  } else if (p.ending == Ending::kLast) {
    for (int v = 0; v < N; ++v) write(sums + v, p.a * sum[v]);
  } else if (p.ending == Ending::kLastAdjoint) {
    for (int v = 0; v < N; ++v) sums[v] = multiply_add(p.a, sum[v], sums[v]);
  } else if constexpr (std::is_same_v<S, V>) {
    const T a = p.a * p.middle[row];
    if (p.ending == Ending::kThreeTerm) {
      for (int v = 0; v < N; ++v) {
        out[v] = multiply_add(a, sum[v], multiply_add(p.c, out[v], p.b * base[v]));
      }
    } else {
      const T right = p.right[row];
      for (int v = 0; v < N; ++v) {
        const V x = multiply_add(a, sum[v], p.b * base[v]);
        write(out + v, clamped(x, right * p.low, right * p.high));
      }
    }
  }
}

// What is left to do after the last step.
template <class T>
struct Unpacking {
  const T* rows;
  T b, low, high;
  bool clamp;

  Unpacking(const Chain& job, const Buffers<T>& buffers)
      : rows(buffers.sums),
        b(T(job.steps[job.step_count - 1].b)),
        low(T(job.low)),
        high(T(job.high)),
        clamp(job.clamp) {}

  // Never for a rectangular matrix, whose input has another shape.
  FASTPPR_INLINE bool needs_input() const { return b != 0; }

  template <class V>
  FASTPPR_INLINE V vector(int64_t at, T left, V input) const {
    const V x = multiply_add(b, input, left * reinterpret_cast<const V*>(rows)[at]);
    return clamp ? clamped(x, low, high) : x;
  }
};

// One element of a Drop job. Its position's low half is `i`; the high half is the mask's step.
template <class T>
FASTPPR_INLINE T after_dropout(const Mask& mask, uint32_t i, T x, T gate, T gain) {
  return (mask.keeps(i) & !(gate <= 0)) ? gain * x : T(0);
}

// Not zero if the arrays of a Compare job differ at `i`.
FASTPPR_INLINE uint64_t difference_at(const Compare& job, int64_t i) {
  return job.wide ? static_cast<const uint64_t*>(job.given)[i] ^ job.kept[i]
                  : static_cast<const uint32_t*>(job.given)[i] ^ job.kept[i];
}

}  // namespace
}  // namespace fastppr
