// One step over a range of tiles: S[row] = Σ w · in[column], ended by `finish_row`.
//
// A row of the buffers is N vectors, all summed in registers. A row's first (length mod 8) entries
// are added one by one and the rest in blocks of eight, so the order of a sum depends on its length
// alone. Narrow rows are bound by instructions, not memory, so their loops are unrolled for each
// remainder.
#pragma once

// clang-format off
#include "vector.h"  // before passes.h, whose templates call its functions
#include "../passes.h"
// clang-format on
#include "threads.h"

namespace fastppr {
namespace {

// How many entries ahead rows are prefetched: enough to cover a trip to memory, not to flush L1.
constexpr int kPrefetchAhead = 32;
static_assert(kPrefetchAhead <= kIndexSlack);

// The indices of upcoming tiles, with those of dropped entries pointing at the row of zeros.
// Hashing them in bulk vectorises, and keeps dropout out of the gathering loops.
class MaskedIndices {
 public:
  MaskedIndices(const Matrix& matrix, const Mask& mask) : matrix_(matrix), mask_(mask) {}

  FASTPPR_INLINE const int32_t* of(const Tile& tile) {
    if (tile.begin + tile.rows * tile.length + kPrefetchAhead > end_) refill(tile.begin);
    return buffer_ + (tile.begin - begin_);
  }

 private:
  static constexpr int kCapacity = 4 * kTileEntries;

  __attribute__((noinline)) void refill(int64_t begin) {
    const int64_t kept = end_ > begin ? end_ - begin : 0;
    if (kept) std::memmove(buffer_, buffer_ + (begin - begin_), kept * sizeof(int32_t));
    const int64_t left = matrix_.entries + kIndexSlack - begin;
    const int64_t count = left < kCapacity ? left : kCapacity;
    const int32_t* __restrict indices = matrix_.indices + begin;
    const uint32_t* __restrict ids = matrix_.ids + begin;
    const int32_t zero_row = int32_t(matrix_.columns);
    const Mask mask = mask_;
    for (int64_t i = kept; i < count; ++i) {
      const int32_t index = indices[i];
      buffer_[i] = mask.keeps(ids[i]) ? index : zero_row;
    }
    begin_ = begin;
    end_ = begin + count;
  }

  const Matrix& matrix_;
  const Mask mask_;
  int64_t begin_ = 0, end_ = -1;
  alignas(64) int32_t buffer_[kCapacity];
};

template <class T, class V, int N, bool Weighted, bool Prefetching>
struct Gather {
  static constexpr int kAnyRemainder = -1;

  static FASTPPR_INLINE const V* row_of(const Pass<T>& pass, int32_t column) {
    return reinterpret_cast<const V*>(pass.in) + uint64_t(uint32_t(column)) * N;
  }

  static FASTPPR_INLINE void prefetch(const Pass<T>& pass, const int32_t* column) {
    if constexpr (Prefetching) {
      const char* start = reinterpret_cast<const char*>(row_of(pass, column[kPrefetchAhead]));
      for (size_t at = 0; at < N * sizeof(V); at += 64) __builtin_prefetch(start + at);
    }
  }

  static FASTPPR_INLINE V term(const T* w, int e, V x) { return Weighted ? w[e] * x : x; }

  static FASTPPR_INLINE V add(V sum, const T* w, int e, V x) {
    return Weighted ? multiply_add(w[e], x, sum) : sum + x;
  }

  static FASTPPR_INLINE void add_block(const Pass<T>& pass, const int32_t* columns, const T* w,
                                       V (&sum)[N]) {
    const V* x[8];
#pragma GCC unroll 8
    for (int e = 0; e < 8; ++e) {
      prefetch(pass, columns + e);
      x[e] = row_of(pass, columns[e]);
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
  static FASTPPR_INLINE void rows(const Pass<T>& pass, const Tile& tile, const int32_t* columns) {
    const int remainder = Remainder == kAnyRemainder ? tile.length % 8 : Remainder;
    const int blocks = tile.length / 8;
    const T* w = Weighted ? pass.values + tile.begin : nullptr;
    for (int64_t row = tile.row, end = row + tile.rows; row < end; ++row) {
      V sum[N] = {};
      auto add_entry = [&](int e) __attribute__((always_inline)) {
        prefetch(pass, columns + e);
        const V* x = row_of(pass, columns[e]);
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
        finish_row<N>(pass, row, row * N, sum);
      } else {
        V* part = reinterpret_cast<V*>(pass.parts) + int64_t(tile.part) * N;
        for (int v = 0; v < N; ++v) part[v] = sum[v];
      }
    }
  }

  static FASTPPR_INLINE void run(const Pass<T>& pass, const Tile& tile, const int32_t* columns) {
    if constexpr (N <= 2) {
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

template <class T, class V, int N, bool Weighted, bool Prefetching>
void step(const Chain& job, const Pass<T>& shared_pass, Range tiles) {
  const Pass<T> pass = shared_pass;  // a copy that no store can alias
  const Matrix& matrix = job.matrix;
  const bool dropping = job.dropout.seed != nullptr;
  MaskedIndices masked(matrix, Mask(job.dropout, pass.mask_step));
  for (int64_t t = tiles.begin; t < tiles.end; ++t) {
    const Tile tile = matrix.tiles[t];
    const int32_t* columns = dropping ? masked.of(tile) : matrix.indices + tile.begin;
    Gather<T, V, N, Weighted, Prefetching>::run(pass, tile, columns);
  }
}

template <class T, class V, int N>
auto choose_step(bool weighted, bool prefetching) {
  if (weighted) return prefetching ? step<T, V, N, true, true> : step<T, V, N, true, false>;
  return prefetching ? step<T, V, N, false, true> : step<T, V, N, false, false>;
}

}  // namespace
}  // namespace fastppr
