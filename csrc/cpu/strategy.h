// How a Chain's work is split. No choice made here changes a bit of the result.
//
// Columns are independent, so they are cut into panels that each run all K steps before the next
// one starts. Either every thread takes panels of its own and meets no barrier, or all threads
// share the rows of one panel and meet after each step.
#pragma once

#include "../jobs.h"
#include "threads.h"

namespace fastppr {
namespace {

// Bytes of a row in a panel. Wider panels read the indices less often, narrower ones stay in cache.
constexpr int kOwnPanelBytes = 128, kSharedPanelBytes = 256;

// The widest panel, whose sums must stay in registers.
constexpr int most_vectors(int vector_bytes) {
  return kSharedPanelBytes / vector_bytes < 8 ? kSharedPanelBytes / vector_bytes : 8;
}

struct Strategy {
  int64_t panels;
  int threads;
  bool prefetching;
};

// The better split on most machines, before anything has been timed.
inline bool expects_own_panels(const Chain& job, int64_t vectors, int threads) {
  constexpr int64_t kFewRows = 65536;  // threads that share fewer mostly wait for each other's rows
  if (job.matrix.rows < kFewRows && vectors >= threads) return true;
  return job.matrix.rows * 8 < kFewRows || vectors >= 4 * threads;
}

inline Strategy strategy_for(const Chain& job, int64_t vectors, int vector_bytes, int threads,
                             bool own_panels) {
  Strategy s{divide_up(vectors, most_vectors(vector_bytes)), threads, false};
  if (own_panels) {
    s.threads = int(vectors < threads ? vectors : threads);
    s.panels = divide_up(vectors * vector_bytes, kOwnPanelBytes * s.threads) * s.threads;
  }
  // Prefetching doubles a narrow row's instructions, so there it waits until L2 is far too small.
  const int64_t row_bytes = vectors / s.panels * vector_bytes;
  s.prefetching = job.matrix.columns * row_bytes > (row_bytes < 64 ? 2048 : 512) * 1024;
  return s;
}

// Piece `index` of the tiles cut in `count` pieces of about equal work.
inline Range tile_piece(const Matrix& m, int64_t index, int64_t count) {
  constexpr int64_t kRowCost = 3;  // ending a row, in entries
  auto first_at = [&](int64_t work) {
    int64_t low = 0, high = m.tile_count;
    while (low < high) {
      const int64_t middle = (low + high) / 2;
      if (m.tiles[middle].begin + kRowCost * m.tiles[middle].row < work) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  };
  const Range work = piece(m.entries + kRowCost * m.rows, index, count);
  return {first_at(work.begin), first_at(work.end)};
}

// Runs work(range of tiles) over all tiles. A barrier must follow. On a small matrix each thread
// keeps its rows, and so its cache, from step to step; a large one is dealt out, which evens out
// misses.
template <class Work>
void share_tiles(const Matrix& m, Team& team, Work work) {
  constexpr int64_t kEntriesPerDeal = 65536;
  const int64_t deals = m.entries / kEntriesPerDeal;
  if (team.size == 1) {
    work(Range{0, m.tile_count});
  } else if (deals < 8 * team.size) {
    work(tile_piece(m, team.member, team.size));
  } else {
    team.deal(deals, [&](int64_t index) { work(tile_piece(m, index, deals)); });
  }
}

}  // namespace
}  // namespace fastppr
