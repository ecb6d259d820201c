// Shares a counting sort of edges between threads.
//
// Each thread reads every edge's key, and visits the edges of its own keys in order. So the sort is
// stable and needs neither a table for each thread nor an atomic counter. Reading a key costs about
// a tenth of placing its edge, which bounds what threads gain.
#pragma once

#include <algorithm>

#include "../cpu/threads.h"

namespace fastppr {
namespace {

// Calls visit(e) for this member's share of the edges, whose `keys` [count] need not be in range.
// Before that it calls prefetch(far, near) with two edges that are still to come, if there are any.
// That function must be inlined by force, or GCC drops it as a call without effect.
template <class Visit, class Prefetch>
void for_own_edges(const Team& team, const int32_t* keys, int64_t count, bool prefetching,
                   Visit visit, Prefetch prefetch) {
  constexpr int kAhead = 24;    // edges
  constexpr int kBlock = 4096;  // edges between two looks at whether to stop
  auto visit_all = [&](int64_t size, auto edge) __attribute__((always_inline)) {
    const int64_t last_prefetch = prefetching ? size - 2 * kAhead : 0;
    for (int64_t i = 0; i < size; ++i) {
      if (i < last_prefetch) prefetch(edge(i + 2 * kAhead), edge(i + kAhead));
      visit(edge(i));
    }
  };

  // Keys are hashed in runs of 128, whose counters fill whole cache lines. Ranges of keys would not
  // do, since many graphs number their hubs first.
  const Range own = team.share(int64_t(1) << 32);
  const uint32_t low = uint32_t(own.begin), span = uint32_t(own.end - own.begin);
  auto owns = [=](uint32_t key) { return (key >> 7) * 0x9e3779b1u - low < span; };
  uint32_t mine[2 * kBlock];
  int found = 0;
  for (int64_t begin = 0; begin < count && !team.stopping(); begin += kBlock) {
    const int64_t end = std::min(count, begin + kBlock);
    if (team.size == 1) {
      visit_all(end - begin, [=](int64_t i) { return uint32_t(begin + i); });
      continue;
    }
    for (int64_t e = begin; e < end; ++e) {
      mine[found] = uint32_t(e);
      found += owns(keys[e]);
    }
    if (found < kBlock && end < count) continue;
    visit_all(std::exchange(found, 0), [&](int64_t i) { return mine[i]; });
  }
}

}  // namespace
}  // namespace fastppr
