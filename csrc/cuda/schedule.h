// How a GPU shares out one step, and the rule that picks the launch settings. It is plain C++, so
// any build can test the rule.
//
// A *sum* is one 16-byte vector of one row. It is always added up in the same way: each *leaf* of
// kLeaf entries in order, and then the leaves in order. One thread may take all of a sum's leaves,
// or several may take turns, with the same bits. So no setting here changes a result.
//
// A *task* is what a warp does at once: 32 sums of one tile, or fewer sums with several threads
// each. Tiles differ in size, so the tasks of a *group* of tiles are dealt evenly to its warps.
#pragma once

#include <algorithm>

#include "../matrix.h"

namespace fastppr {

constexpr int kWarp = 32;       // threads
constexpr int kBlock = 128;     // threads; a warp works alone, so larger blocks gain nothing
constexpr int kGroup = kWarp;   // tiles; a warp surveys them with one thread each
constexpr int kLeaf = 16;       // entries; fewer shorten the longest wait and need more shuffles
constexpr int kMostChunk = 32;  // vectors, or 512 bytes of a row
static_assert(kLeaf * kWarp >= kTileEntries, "a warp can give each leaf of a row its own thread");

struct Gpu {
  int multiprocessors = 0;
  bool launches_early = false;  // whether a step can start before the one before it has ended
};

struct Launch {
  int run;       // most leaves that one thread adds for one sum: 1, 2, 4, 8, 16 or 32
  int flight;    // gathers that a thread issues before it waits for one: 4 or 8
  int chunk;     // vectors of a row that a group's warps take; the other chunks follow in turn
  int turns;     // tasks that a warp takes, roughly; 0 launches spare warps as well
  int prefetch;  // 1 asks for what ends a row before its gathers, and 0 after them
  int early;     // 1 launches early where the GPU can
  int blocks;    // for each group and chunk, which follows from the above
};

// Settings that replace the rule's wherever they are not negative, for tests and for tuning.
inline Launch forced_launch{-1, -1, -1, -1, -1, -1, -1};

// The least n with 2ⁿ ≥ x, for x ≥ 1.
FASTPPR_INLINE int log2_up(unsigned x) {
#ifdef __CUDA_ARCH__
  return 32 - __clz(x - 1);
#else
  return x > 1 ? 32 - __builtin_clz(x - 1) : 0;
#endif
}

template <class Number>
FASTPPR_INLINE Number least(Number a, Number b) {
  return a < b ? a : b;
}

template <class Number>
FASTPPR_INLINE Number most(Number a, Number b) {
  return a > b ? a : b;
}

FASTPPR_INLINE unsigned leaves_in(unsigned entries) { return (entries + kLeaf - 1) / kLeaf; }

// How one tile is cut into tasks.
struct Cut {
  int shift = 0;  // each sum has 1 << shift threads
  int tasks = 0;

  Cut() = default;
  FASTPPR_INLINE Cut(unsigned rows, unsigned length, const Launch& launch) {
    const unsigned sums = rows * launch.chunk;
    const int fullest = log2_up(most(leaves_in(length), 1u));  // a thread for each leaf
    const int needed = fullest - log2_up(launch.run);
    const int spare = log2_up(kWarp) - log2_up(sums);  // what a lone task has room for
    shift = least(most(most(needed, spare), 0), fullest);
    tasks = ((sums << shift) + kWarp - 1) / kWarp;
  }
};

// The one rule for launch settings. It needs only the matrix's sizes, which the host knows.
inline Launch choose_launch(const Matrix& m, int64_t vectors, const Gpu& gpu) {
  constexpr int kResidentWarps = 32;  // on a multiprocessor, at 64 registers a thread
  const int64_t warps = int64_t(gpu.multiprocessors) * kResidentWarps;
  auto unless_forced = [](int forced, int64_t chosen) { return forced < 0 ? int(chosen) : forced; };
  Launch launch;

  const int64_t chunks = divide_up(vectors, unless_forced(forced_launch.chunk, kMostChunk));
  launch.chunk = int(divide_up(vectors, chunks));

  // No thread should get more than a quarter of what each would have if the device shared all
  // evenly. Narrow rows were measured to be faster with half.
  constexpr int kNarrow = 4;  // vectors
  const int64_t fair_leaves = m.entries / kLeaf * vectors / (warps * kWarp);
  const int64_t most_leaves = fair_leaves / (vectors <= kNarrow ? 2 : 4);
  int run = 1;
  while (run < kWarp && 2 * run <= most_leaves) run *= 2;
  launch.run = unless_forced(forced_launch.run, run);

  // A row adds a thread for every `run` leaves, and a tile leaves half a task empty on average.
  const int64_t threads = (m.rows + m.entries / (2 * kLeaf * launch.run)) * launch.chunk;
  const int64_t tasks = threads / kWarp + m.tile_count / 2 + 1;
  const int64_t waves = tasks * chunks / warps;
  // A second turn halves the cost of surveying, and more would leave a long tail. While the device
  // has room, spare warps keep those of the fuller groups from needing two turns.
  launch.turns = unless_forced(forced_launch.turns, waves == 0 ? 0 : waves < 4 ? 1 : 2);
  const int64_t wanted = launch.turns ? divide_up(tasks, launch.turns)
                                      : std::clamp(warps / chunks, 2 * tasks, 4 * tasks);
  const int64_t groups = std::max<int64_t>(divide_up(m.tile_count, kGroup), 1);
  launch.blocks = int(divide_up(wanted, groups * (kBlock / kWarp)));

  // Short rows cannot fill a deep flight, and a shallow one leaves registers for more warps.
  const bool shallow = waves > 0 && m.entries < 8 * m.rows;
  launch.flight = unless_forced(forced_launch.flight, shallow ? 4 : 8);
  launch.prefetch = unless_forced(forced_launch.prefetch, 1);
  launch.early = gpu.launches_early && unless_forced(forced_launch.early, 1);
  return launch;
}

}  // namespace fastppr
