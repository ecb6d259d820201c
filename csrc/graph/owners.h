// Shares a counting sort of edges between threads.
//
// Each thread reads every edge's key, and visits the edges of its own keys in order. So the sort is
// stable and needs neither a table for each thread nor an atomic counter. Reading all the keys
// bounds the gain: each of 16 threads does about a seventh of one thread's work.
#pragma once

#include <algorithm>
#include <cstring>

#include "../cpu/threads.h"
#include "../matrix.h"

namespace fastppr {
namespace {

// The keys of one member. They are hashed in runs of 128, whose counters fill whole cache lines.
// Ranges of keys would not do, since many graphs number their hubs first.
class OwnKeys {
 public:
  explicit OwnKeys(const Team& team) {
    const Range hashes = team.share(1 << 16);
    low_ = uint16_t(hashes.begin);
    span_ = uint16_t(hashes.end - hashes.begin);
  }

  // Bit i says whether keys[i] is this member's, for i below `count`, which is at most 64.
  FASTPPR_INLINE uint64_t among(const int32_t* keys, int count) const {
    uint8_t owned[64] = {};
    for (int i = 0; i < count; ++i) {  // in 16 bits, which every instruction set vectorises
      owned[i] = uint16_t(uint16_t(keys[i] >> kRunBits) * kGolden - low_) < span_;
    }
    uint64_t bits = 0;
    for (int i = 0; i < 64; i += 8) {
      uint64_t eight;
      std::memcpy(&eight, owned + i, 8);
      bits |= (eight * 0x0102040810204080u >> 56) << i;  // gathers the lowest bit of each byte
    }
    return bits;
  }

 private:
  static constexpr int kRunBits = 7;
  static constexpr unsigned kGolden = 40503;  // 2^16 over the golden ratio spreads runs evenly

  uint16_t low_, span_;
};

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

  const OwnKeys own(team);
  uint32_t mine[2 * kBlock];
  int found = 0;
  for (int64_t begin = 0; begin < count && !team.stopping(); begin += kBlock) {
    const int64_t end = std::min(count, begin + kBlock);
    if (team.size == 1) {
      visit_all(end - begin, [=](int64_t i) { return uint32_t(begin + i); });
      continue;
    }
    for (int64_t e = begin; e < end; e += 64) {
      uint64_t bits = end - e >= 64 ? own.among(keys + e, 64) : own.among(keys + e, end - e);
      for (; bits; bits &= bits - 1) mine[found++] = uint32_t(e + __builtin_ctzll(bits));
    }
    if (found < kBlock && end < count) continue;
    visit_all(found, [&](int64_t i) { return mine[i]; });
    found = 0;
  }
}

}  // namespace
}  // namespace fastppr
