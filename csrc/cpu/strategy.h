// How a Chain's work is split. No choice made here changes a bit of the result.
//
// Columns are independent, so they are cut into panels that each run all K steps before the next
// one starts. Either every thread takes panels of its own and meets no barrier, or all threads
// share the rows of one panel and meet after each step.
#pragma once

#include <algorithm>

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
  bool streaming;  // rows are written past the cache; only with prefetching
};

// The better split on most machines, before anything has been timed.
inline bool expects_own_panels(const Chain& job, int64_t vectors, int threads) {
  constexpr int64_t kFewRows = 65536;  // threads that share fewer mostly wait for each other's rows
  if (job.matrix.rows < kFewRows && vectors >= threads) return true;
  return job.matrix.rows * 8 < kFewRows || vectors >= 4 * threads;
}

inline Strategy strategy_for(const Chain& job, int64_t vectors, int vector_bytes, int threads,
                             bool own_panels) {
  Strategy s{divide_up(vectors, most_vectors(vector_bytes)), threads, false, false};
  if (own_panels) {
    s.threads = int(vectors < threads ? vectors : threads);
    const int most = std::min(kOwnPanelBytes / vector_bytes, most_vectors(vector_bytes));
    s.panels = divide_up(vectors, most * s.threads) * s.threads;
  }
  // Prefetching doubles a narrow row's instructions, so there it waits until L2 is far too small.
  const int64_t row_bytes = vectors / s.panels * vector_bytes;
  s.prefetching = job.matrix.columns * row_bytes > (row_bytes < 64 ? 2048 : 512) * 1024;
  // A row that will be evicted before it is read need not be fetched to be overwritten.
  constexpr int64_t kLastCacheBytes = 32 << 20;
  const int64_t held = 3 * job.matrix.rows * row_bytes * (own_panels ? s.threads : 1);
  s.streaming = s.prefetching && held > kLastCacheBytes;
  return s;
}

// The first tile of piece `index`, when the tiles are cut in `count` pieces of about equal work.
inline int64_t first_tile(const Matrix& m, int64_t index, int64_t count) {
  constexpr int64_t kRowCost = 3;  // ending a row, in entries
  const int64_t work = piece(m.entries + kRowCost * m.rows, index, count).begin;
  auto is_before = [&](const Tile& tile) { return tile.begin + kRowCost * tile.row < work; };
  return std::partition_point(m.tiles, m.tiles + m.tile_count, is_before) - m.tiles;
}

// Runs work(range of tiles) over all tiles. A barrier must follow. Each thread keeps one stretch of
// rows, and so its cache, from step to step. The last quarter of a large matrix is dealt out in
// small pieces, which evens out misses and interruptions.
template <class Work>
void share_tiles(const Matrix& m, Team& team, Work work) {
  constexpr int64_t kEntriesPerPiece = 65536;
  constexpr int64_t kTilesBetweenLooks = 16384;  // at whether to stop
  const int64_t each = m.entries / (kEntriesPerPiece * team.size);
  const bool dealing = team.size > 1 && each >= 8;
  const int64_t own = dealing ? each * 3 / 4 : 1, pieces = (dealing ? each : 1) * team.size;
  auto run = [&](int64_t first, int64_t count) {
    const int64_t end = first_tile(m, first + count, pieces);
    for (int64_t begin = first_tile(m, first, pieces); begin < end; begin += kTilesBetweenLooks) {
      work(Range{begin, std::min(end, begin + kTilesBetweenLooks)});
      if (m.tile_count > kTilesBetweenLooks && team.stopping()) return;
    }
  };
  run(team.member * own, own);
  if (dealing) team.deal(pieces - own * team.size, [&](int64_t i) { run(own * team.size + i, 1); });
}

}  // namespace
}  // namespace fastppr
