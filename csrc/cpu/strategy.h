// How a Chain's work is split. No choice made here changes a bit of the result.
//
// Columns are independent, so they are cut into panels that each run all K steps before the next
// one starts. Threads form groups, and each group takes panels of its own. A group's threads share
// the rows of a panel, so they read each other's results and meet after each step.
#pragma once

#include <algorithm>

#include "../jobs.h"
#include "threads.h"
#include "trial.h"

namespace fastppr {
namespace {

// Bytes of a row in a panel. Wider panels read the indices less often, narrower ones stay in cache.
constexpr int kOwnPanelBytes = 128, kSharedPanelBytes = 256;

// The widest panel, whose sums must stay in registers.
constexpr int most_vectors(int vector_bytes) {
  return kSharedPanelBytes / vector_bytes < 8 ? kSharedPanelBytes / vector_bytes : 8;
}

enum class Sharing {
  kRows,     // one group of all the threads
  kColumns,  // groups of one, which leaves threads idle if there are few columns
  kBoth      // as many groups as the columns allow, and the spare threads join them
};

struct Split {
  Sharing sharing;
  int threads;
};

// The splits that are worth timing. The first is the best on most machines.
class Splits {
 public:
  Split ways[kMostWays];
  int count = 0;

  Splits(const Chain& job, int64_t vectors, int64_t row_bytes) {
    constexpr int64_t kFewRows = 65536;  // threads that share fewer mostly wait for each other's
    constexpr int64_t kLittleWork = 8 * kWorkPerThread;  // for each thread in a step
    const Matrix& m = job.matrix;
    const int64_t work = (m.entries + 2 * m.rows) * vectors;
    const int threads = threads_for(work, job.context.threads);
    // A second thread that is woken once for several steps can repay that, if its core is near.
    const int64_t longer = work * std::min<int64_t>(job.step_count, 4);
    const int sharers = std::max(threads, threads_for(longer, std::min(job.context.threads, 2)));
    // Even a row of one vector is halved between two groups, unless it is a single number.
    const int64_t groups = std::max<int64_t>(vectors, std::min<int64_t>(job.width, 2));
    const bool has_spare_threads = threads >= 2 * groups, little = work < kLittleWork * threads;

    offer(true, {Sharing::kRows, sharers});
    offer(has_spare_threads && groups > 1, {Sharing::kBoth, threads});
    // A lone thread takes columns as it takes rows, unless its own panels would be narrower.
    const bool differs_from_rows = sharers > 1 || row_bytes > kOwnPanelBytes;
    offer(has_spare_threads ? little : differs_from_rows, {Sharing::kColumns, threads});
    // Between distant cores, or in a large pool, fewer threads can be faster. For a single column,
    // kColumns is one thread already.
    const int fewer = std::max(threads / 4, 1);
    offer(little && fewer < threads && (groups > 1 || fewer > 1), {Sharing::kRows, fewer});

    // Sharing all rows is expected to lose to the next way if they are few, or the columns many.
    constexpr int kManyVectors = 4;  // for each thread, which even out an unequal split
    const bool has_columns = vectors >= (has_spare_threads ? 2 : threads);
    const bool few_rows = m.rows < (has_columns ? kFewRows : kFewRows / 8);
    if (count > 1 && (few_rows || vectors >= kManyVectors * threads)) std::swap(ways[0], ways[1]);
  }

 private:
  void offer(bool worthwhile, Split split) {
    if (worthwhile) ways[count++] = split;
  }
};

struct Strategy {
  int64_t panels;
  int groups, threads;
  bool prefetching;
  bool streaming;  // rows are written past the cache; only with prefetching
};

inline Strategy strategy_for(const Chain& job, int64_t vectors, int vector_bytes, Split split) {
  Strategy s{divide_up(vectors, most_vectors(vector_bytes)), 1, split.threads, false, false};
  if (split.sharing != Sharing::kRows) {
    s.groups = int(std::min<int64_t>(vectors, split.threads));
    s.threads = split.sharing == Sharing::kBoth ? split.threads / s.groups * s.groups : s.groups;
    const int most = std::min(kOwnPanelBytes / vector_bytes, most_vectors(vector_bytes));
    s.panels = divide_up(vectors, most * s.groups) * s.groups;
  }
  // Prefetching doubles a narrow row's instructions, so there it waits until L2 is far too small.
  const int64_t row_bytes = vectors / s.panels * vector_bytes;
  s.prefetching = job.matrix.columns * row_bytes > (row_bytes < 64 ? 2048 : 512) * 1024;
  // A row that will be evicted before it is read need not be fetched to be overwritten.
  constexpr int64_t kLastCacheBytes = 32 << 20;
  const int64_t held = 3 * job.matrix.rows * row_bytes * s.groups;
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
// rows, and so its cache, from step to step. Others may take pieces of its last quarter, which
// evens out misses and interruptions.
template <class Work>
void share_tiles(const Matrix& m, Team& team, Work work) {
  constexpr int64_t kEntriesPerPiece = 16384;  // fewer end a step more evenly, and cost more turns
  constexpr int64_t kMostPieces = 64;          // in a stretch
  constexpr int64_t kTilesBetweenLooks = 16384;  // at whether to stop
  const int64_t fitting = m.entries / (kEntriesPerPiece * team.size);
  const int64_t each = team.size > 1 && fitting >= 4 ? std::min(fitting, kMostPieces) : 1;
  const int64_t kept = each - each / 4, pieces = each * team.size;
  auto run = [&](int64_t first, int64_t count) {
    const int64_t end = first_tile(m, first + count, pieces);
    for (int64_t begin = first_tile(m, first, pieces); begin < end; begin += kTilesBetweenLooks) {
      work(Range{begin, std::min(end, begin + kTilesBetweenLooks)});
      if (m.tile_count > kTilesBetweenLooks && team.stopping()) return;
    }
  };
  run(team.member * each, kept);
  if (kept == each) return;
  team.deal(each - kept, [&](int owner, int64_t i) { run(owner * each + kept + i, 1); });
}

// Calls finish(hub) for each hub whose last missing parts were among `tiles`, so that hubs need no
// barrier of their own. `summed` [hub_count] counts the parts of a hub that spans several ranges.
// It starts and ends at zero.
template <class Finish>
void complete_hubs(const Matrix& m, Range tiles, std::atomic<int32_t>* summed, Finish finish) {
  const Tile &first = m.tiles[tiles.begin], &last = m.tiles[tiles.end - 1];
  const Hub* const end = m.hubs + m.hub_count;
  const Hub* hub = std::partition_point(m.hubs, end, [&](Hub h) { return h.row < first.row; });
  for (; hub != end && hub->row <= last.row; ++hub) {
    const int32_t from = hub->row == first.row ? first.part : hub->first_part;
    const int32_t to = hub->row == last.row ? last.part + 1 : hub->first_part + hub->parts;
    if (to - from < hub->parts) {
      std::atomic<int32_t>& count = summed[hub - m.hubs];
      if ((count += to - from) < hub->parts) continue;
      count = 0;
    }
    finish(*hub);
  }
}

}  // namespace
}  // namespace fastppr
