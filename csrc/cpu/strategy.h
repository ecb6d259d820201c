// How a Chain's work is split. No choice made here changes a bit of the result.
//
// Columns are independent, so they are cut into panels that each run all K steps before the next
// one starts. Either every thread takes panels of its own and meets no barrier, or all threads
// share the rows of one panel and meet after each step.
#pragma once

#include <cstdlib>

#include "../jobs.h"
#include "threads.h"

namespace fastppr {
namespace {

// The widest panel: its sums must stay in registers.
constexpr int kMostVectors = 8;

struct Strategy {
  int64_t panels;
  int threads;
  bool own_panels;  // otherwise the threads share each panel
  bool prefetching;
};

inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

inline Strategy choose_strategy(const Chain& job, int64_t vectors, int vector_bytes) {
  const Matrix& m = job.matrix;
  Strategy s;
  s.threads = threads_for((m.entries + 2 * m.rows) * vectors, job.context.threads);
  const bool small = m.columns * 64 * 3 < (8 << 20);
  int64_t most = small && job.step_count > 1 ? divide_up(64, vector_bytes) : kMostVectors;
  s.own_panels = small && vectors >= s.threads && job.step_count > 1;
  s.prefetching = !small;
  if (const char* e = getenv("TUNE")) {
    most = e[0] - '0';
    s.own_panels = e[1] == 'c' && vectors >= s.threads;
    if (e[1] == 's') s.threads = 1;
    s.prefetching = e[2] == 'p';
    if (e[3]) kPrefetchAhead = atoi(e + 3);
  }
  s.panels = divide_up(vectors, most);
  if (s.own_panels) s.panels = divide_up(s.panels, s.threads) * s.threads;
  if (s.panels > vectors) s.panels = vectors;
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
