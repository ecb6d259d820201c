// One step over a range of tiles: S[row] = Σ w · in[column], ended by `finish_row`.
//
// A row of the buffers is N vectors, all summed in registers. Short rows run several in lockstep
// and long ones in blocks of eight, so that neither waits on one chain of additions. The order of a
// sum depends on the row's length alone.
#pragma once

// clang-format off
#include "vector.h"  // before passes.h, whose templates call its functions
#include "../passes.h"
// clang-format on
#include "threads.h"

namespace fastppr {
namespace {

// How many entries ahead rows are prefetched: enough to cover a trip to memory, not to flush L1.
int kPrefetchAhead = 32;

// The indices of upcoming tiles, with those of dropped entries pointing at the row of zeros.
// Hashing them in bulk vectorises, and keeps dropout out of the gathering loops.
class MaskedIndices {
 public:
  MaskedIndices(const Matrix& matrix, const Mask& mask, int reach)
      : matrix_(matrix), mask_(mask), reach_(reach) {}

  FASTPPR_INLINE const int32_t* of(const Tile& tile) {
    if (tile.begin + tile.rows * tile.length + reach_ > end_) refill(tile.begin);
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
  const int reach_;  // how far past a tile prefetching reads
  int64_t begin_ = 0, end_ = -1;
  alignas(64) int32_t buffer_[kCapacity];
};

template <class T, class V, int N, bool Weighted>
struct Gather {
  static constexpr int kLockstep = N <= 2 ? 4 : N <= 5 ? 2 : 1;

  const V* in;
  bool prefetching;

  FASTPPR_INLINE const V* row(int32_t column) const { return in + uint64_t(uint32_t(column)) * N; }

  FASTPPR_INLINE void prefetch(int32_t column) const {
    constexpr int kBytes = N * sizeof(V);
    const char* start = reinterpret_cast<const char*>(row(column));
    for (int at = 0; at < kBytes; at += 64) __builtin_prefetch(start + at);
    if (kBytes > 64 && kBytes % 64 && sizeof(V) < 32) __builtin_prefetch(start + kBytes - 1);
  }

  static FASTPPR_INLINE V term(const T* w, int64_t e, V x) { return Weighted ? w[e] * x : x; }

  static FASTPPR_INLINE V add(V sum, const T* w, int64_t e, V x) {
    return Weighted ? multiply_add(w[e], x, sum) : sum + x;
  }

  // R rows of `length` entries each, from entry `e` of the tile on.
  template <int R>
  FASTPPR_INLINE void short_rows(const Pass<T>& pass, int64_t first_row, const int32_t* columns,
                                 const T* w, int64_t e, int64_t length) const {
    V sum[R][N] = {};
    const int64_t ahead = kPrefetchAhead + (R - 1) * length;
    for (int64_t j = e; j < e + length; ++j) {
      if (prefetching) {
        for (int r = 0; r < R; ++r) prefetch(columns[j + r * length + ahead]);
      }
#pragma GCC unroll 4
      for (int r = 0; r < R; ++r) {
        const V* x = row(columns[j + r * length]);
#pragma GCC unroll 8
        for (int v = 0; v < N; ++v) sum[r][v] = add(sum[r][v], w, j + r * length, x[v]);
      }
    }
#pragma GCC unroll 4
    for (int r = 0; r < R; ++r) finish_row<N>(pass, first_row + r, (first_row + r) * N, sum[r]);
  }

  FASTPPR_INLINE void long_row(const int32_t* columns, const T* w, int64_t e, int64_t length,
                               V (&sum)[N]) const {
    const int64_t end = e + length;
    for (; e + 8 <= end; e += 8) {
      const V* x[8];
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i) x[i] = row(columns[e + i]);
      if (prefetching) {
        for (int i = 0; i < 8; ++i) prefetch(columns[e + i + kPrefetchAhead]);
      }
#pragma GCC unroll 8
      for (int v = 0; v < N; ++v) {
        V even = term(w, e, x[0][v]), odd = term(w, e + 1, x[1][v]);
#pragma GCC unroll 3
        for (int i = 2; i < 8; i += 2) {
          even = add(even, w, e + i, x[i][v]);
          odd = add(odd, w, e + i + 1, x[i + 1][v]);
        }
        sum[v] += even + odd;
      }
    }
    for (; e < end; ++e) {
      if (prefetching) prefetch(columns[e + kPrefetchAhead]);
      const V* x = row(columns[e]);
#pragma GCC unroll 8
      for (int v = 0; v < N; ++v) sum[v] = add(sum[v], w, e, x[v]);
    }
  }
};

template <class T, class V, int N, bool Weighted>
void step(const Chain& job, const Pass<T>& shared_pass, Range tiles, bool prefetching) {
  using G = Gather<T, V, N, Weighted>;
  const Pass<T> pass = shared_pass;  // a copy that no store can alias
  const Matrix& matrix = job.matrix;
  const G gather{reinterpret_cast<const V*>(pass.in), prefetching};
  const bool dropping = job.dropout.seed != nullptr;
  MaskedIndices masked(matrix, Mask(job.dropout, pass.mask_step), prefetching ? kIndexSlack : 0);

  for (int64_t t = tiles.begin; t < tiles.end; ++t) {
    const Tile tile = matrix.tiles[t];
    const int32_t* columns = dropping ? masked.of(tile) : matrix.indices + tile.begin;
    const T* w = Weighted ? pass.values + tile.begin : nullptr;
    const int64_t length = tile.length, end = int64_t(tile.row) + tile.rows;
    int64_t row = tile.row, e = 0;
    if (length > kShortRow || tile.part >= 0) {
      for (; row < end; ++row, e += length) {
        V sum[N] = {};
        gather.long_row(columns, w, e, length, sum);
        if (tile.part < 0) {
          finish_row<N>(pass, row, row * N, sum);
        } else {
          V* part = reinterpret_cast<V*>(pass.parts) + int64_t(tile.part) * N;
          for (int v = 0; v < N; ++v) part[v] = sum[v];
        }
      }
      continue;
    }
    for (; row + G::kLockstep <= end; row += G::kLockstep, e += G::kLockstep * length) {
      gather.template short_rows<G::kLockstep>(pass, row, columns, w, e, length);
    }
    if constexpr (G::kLockstep > 1) {
      for (; row < end; ++row, e += length) {
        gather.template short_rows<1>(pass, row, columns, w, e, length);
      }
    }
  }
}

}  // namespace
}  // namespace fastppr
