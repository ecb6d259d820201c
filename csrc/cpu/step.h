// One step over a range of tiles: S[row] = Σ w · in[column], ended by `finish_row`.
//
// A row of the buffers is N vectors, all summed in registers. A row's first (length mod 8) entries
// are added one by one and the rest in blocks of eight, so the order of a sum depends on its length
// alone. Narrow rows are bound by instructions, not memory, so their loops are unrolled for each
// remainder.
#pragma once

#include <algorithm>

#include "halves.h"
#include "masking.h"
#include "threads.h"

namespace fastppr {
namespace {

// Rows of a Pass that are N vectors wide.
template <class T, class V, class S, int N>
struct Rows : Pass<T> {
  bool streaming;

  FASTPPR_INLINE const S* input(int32_t column) const {
    return reinterpret_cast<const S*>(this->in) + uint64_t(uint32_t(column)) * N;
  }

  // Prefetches the input for an entry some way after `column`: far enough to cover a trip to
  // memory, not so far as to flush L1.
  FASTPPR_INLINE void prefetch_after(const int32_t* column) const {
    constexpr int kAhead = std::min<int>(8192 / (N * sizeof(S)), kIndexSlack);
    const char* start = reinterpret_cast<const char*>(input(column[kAhead]));
    for (size_t at = 0; at < N * sizeof(S); at += 64) __builtin_prefetch(start + at);
  }

  template <bool MayStream>
  FASTPPR_INLINE void finish(int64_t row, const V (&sum)[N]) const {
    finish_row<N, T, V, S>(*this, row, row * N, sum, [&](auto* to, auto x) {
      if (MayStream && streaming) return stream(to, x);
      *to = x;
    });
  }

  FASTPPR_INLINE void leave_part(int64_t part, const V (&sum)[N]) const {
    for (int v = 0; v < N; ++v) reinterpret_cast<V*>(this->parts)[part * N + v] = sum[v];
  }

  // Adds a hub's parts in order, in float64, and ends its row.
  void finish_hub(const Hub& hub) const {
    constexpr int kWidth = N * sizeof(V) / sizeof(T);
    double total[kWidth] = {};
    for (int64_t part = hub.first_part; part < hub.first_part + hub.parts; ++part) {
      for (int i = 0; i < kWidth; ++i) total[i] += this->parts[part * kWidth + i];
    }
    T lanes[kWidth];
    std::copy_n(total, kWidth, lanes);
    V sum[N];
    std::memcpy(sum, lanes, sizeof(sum));
    finish<false>(hub.row, sum);
  }
};

template <class T, class V, class S, int N, bool Weighted, bool Prefetching>
struct Gather {
  using Work = Rows<T, V, S, N>;
  static constexpr int kAnyRemainder = -1;

  // Stops the compiler from vectorising a loop over one-lane rows, which makes it slower.
  static FASTPPR_INLINE void stay_scalar() {
    if constexpr (sizeof(V) == sizeof(T)) asm("");
  }

  static FASTPPR_INLINE V term(const T* w, int e, S x) {
    return Weighted ? w[e] * widened<V>(x) : widened<V>(x);
  }

  static FASTPPR_INLINE V add(V sum, const T* w, int e, S x) {
    return Weighted ? multiply_add(w[e], widened<V>(x), sum) : sum + widened<V>(x);
  }

  static FASTPPR_INLINE void add_block(const Work& pass, const int32_t* columns, const T* w,
                                       V (&sum)[N]) {
    stay_scalar();
    const S* x[8];
#pragma GCC unroll 8
    for (int e = 0; e < 8; ++e) {
      if (Prefetching) pass.prefetch_after(columns + e);
      x[e] = pass.input(columns[e]);
    }
#pragma GCC unroll 8
    for (int v = 0; v < N; ++v) {
      V even = term(w, 0, x[0][v]), odd = term(w, 1, x[1][v]);
#pragma GCC unroll 3
      for (int e = 2; e < 8; e += 2) {
        even = add(even, w, e, x[e][v]);
        odd = add(odd, w, e + 1, x[e + 1][v]);
      }
      sum[v] += even + odd;
    }
  }

  template <int Remainder>
  static FASTPPR_INLINE void rows(const Work& pass, const Tile& tile, const int32_t* columns) {
    const int remainder = Remainder == kAnyRemainder ? tile.length % 8 : Remainder;
    const int blocks = tile.length / 8;
    const T* w = Weighted ? pass.values + tile.begin : nullptr;
    for (int64_t row = tile.row, end = row + tile.rows; row < end; ++row) {
      stay_scalar();
      V sum[N];
      for (V& start : sum) start = -V{};  // x + -0 is x, so the compiler drops the first addition
      auto add_entry = [&](int e) __attribute__((always_inline)) {
        if (Prefetching) pass.prefetch_after(columns + e);
        const S* x = pass.input(columns[e]);
#pragma GCC unroll 8
        for (int v = 0; v < N; ++v) sum[v] = add(sum[v], w, e, x[v]);
      };
      if constexpr (Remainder == kAnyRemainder) {
#pragma GCC unroll 1
        for (int e = 0; e < remainder; ++e) add_entry(e);
      } else {
#pragma GCC unroll 8
        for (int e = 0; e < Remainder; ++e) add_entry(e);
      }
      columns += remainder;
      if (Weighted) w += remainder;
      for (int block = 0; block < blocks; ++block) {
        add_block(pass, columns, w, sum);
        columns += 8;
        if (Weighted) w += 8;
      }
      if (Remainder != kAnyRemainder || tile.part < 0) {
        pass.template finish<Prefetching>(row, sum);
      } else {
        pass.leave_part(tile.part, sum);
      }
    }
  }

  static FASTPPR_INLINE void run(const Work& pass, const Tile& tile, const int32_t* columns) {
    if constexpr (N <= 2 && std::is_same_v<S, V>) {
      if (tile.part < 0) {
        switch (tile.length % 8) {
          case 0:
            return rows<0>(pass, tile, columns);
          case 1:
            return rows<1>(pass, tile, columns);
          case 2:
            return rows<2>(pass, tile, columns);
          case 3:
            return rows<3>(pass, tile, columns);
          case 4:
            return rows<4>(pass, tile, columns);
          case 5:
            return rows<5>(pass, tile, columns);
          case 6:
            return rows<6>(pass, tile, columns);
          case 7:
            return rows<7>(pass, tile, columns);
        }
      }
    }
    rows<kAnyRemainder>(pass, tile, columns);
  }
};

template <class T, class V, class S, int N, bool Weighted, bool Prefetching>
void step(const Chain& job, const Rows<T, V, S, N>& shared_pass, Range tiles) {
  const Rows<T, V, S, N> pass = shared_pass;  // a copy that no store can alias
  const Matrix& matrix = job.matrix;
  const bool dropping = job.dropout.seed != nullptr;
  MaskedIndices masked(matrix, Mask(job.dropout, pass.mask_step));
  for (int64_t t = tiles.begin; t < tiles.end; ++t) {
    const Tile tile = matrix.tiles[t];
    const int32_t* columns = dropping ? masked.of(tile) : matrix.indices + tile.begin;
    Gather<T, V, S, N, Weighted, Prefetching>::run(pass, tile, columns);
  }
  if (pass.streaming) end_streaming();
}

// Dropout on sparse features. Their rows are long and what they gather is wide, so it pays to visit
// only the kept entries, one by one, although the loop's length is then mispredicted.
template <class T, class V, class S, int N>
void step_on_kept(const Chain& job, const Rows<T, V, S, N>& shared_pass, Range tiles) {
  const Rows<T, V, S, N> pass = shared_pass;
  const Matrix& matrix = job.matrix;
  const Mask mask(job.dropout, pass.mask_step);
  for (int64_t t = tiles.begin; t < tiles.end; ++t) {
    const Tile tile = matrix.tiles[t];
    for (int64_t r = 0, begin = tile.begin; r < tile.rows; ++r, begin += tile.length) {
      V sum[N] = {};
      for (int64_t at = begin, end = begin + tile.length; at < end; at += 64) {
        for (uint64_t kept = kept_bits(mask, matrix.ids + at, end - at); kept; kept &= kept - 1) {
          const int64_t e = at + __builtin_ctzll(kept);
          const S* x = pass.input(matrix.indices[e]);
#pragma GCC unroll 8
          for (int v = 0; v < N; ++v) sum[v] = multiply_add(pass.values[e], x[v], sum[v]);
        }
      }
      if (tile.part < 0) {
        pass.template finish<false>(tile.row + r, sum);
      } else {
        pass.leave_part(tile.part, sum);
      }
    }
  }
}

template <class T, class V, class S, int N>
auto choose_step(const Chain& job, bool prefetching) {
  if (!job.values)
    return prefetching ? step<T, V, S, N, false, true> : step<T, V, S, N, false, false>;
  if constexpr (std::is_same_v<S, V>) {
    if (job.dropout.seed && !job.matrix.square) return step_on_kept<T, V, S, N>;
  }
  return prefetching ? step<T, V, S, N, true, true> : step<T, V, S, N, true, false>;
}

}  // namespace
}  // namespace fastppr
