// Chooses and sorts the largest of distinct 64-bit keys. The standard library's algorithms branch
// on each comparison, and their mispredictions would take a third of a seed's time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

namespace fastppr {
namespace {

// Moves the keys above the median of three to the front, puts that key next, and returns its place.
inline uint64_t* partition_descending(uint64_t* begin, uint64_t* end) {
  uint64_t *const middle = begin + (end - begin) / 2, *const last = end - 1;
  const uint64_t low = std::min(*begin, *middle), high = std::max(*begin, *middle);
  const uint64_t pivot = std::max(low, std::min(high, *last));
  if (end - begin > 2) {
    *begin = std::max(high, *last);
    *middle = std::min(low, *last);
    *last = pivot;
  }
  uint64_t* split = begin;
  for (uint64_t* at = begin; at < last; ++at) {
    const uint64_t key = *at;
    *at = *split;
    *split = key;
    split += key > *last;
  }
  std::swap(*split, *last);
  return split;
}

// After this many rounds the input is an unlucky one, and the standard library takes over.
constexpr int kMostRounds = 48;

// Puts at `nth` the key that a descending sort would, with all larger keys before it.
inline void select_descending(uint64_t* begin, uint64_t* nth, uint64_t* end) {
  for (int round = 0; end - begin > 1; ++round) {
    if (round == kMostRounds) return std::nth_element(begin, nth, end, std::greater<>());
    uint64_t* const split = partition_descending(begin, end);
    if (split == nth) return;
    begin = split < nth ? split + 1 : begin;
    end = split < nth ? end : split;
  }
}

inline void sort_descending(uint64_t* begin, uint64_t* end, int round = 0) {
  constexpr int kFew = 16;  // up to here, counting the larger keys is quickest
  if (round == kMostRounds) return std::sort(begin, end, std::greater<>());
  if (end - begin > kFew) {
    uint64_t* const split = partition_descending(begin, end);
    sort_descending(begin, split, round + 1);
    return sort_descending(split + 1, end, round + 1);
  }
  uint64_t keys[kFew] = {};
  const int count = int(end - begin);
  for (int i = 0; i < count; ++i) keys[i] = begin[i];
  for (int i = 0; i < count; ++i) {
    int larger = 0;
    for (const uint64_t other : keys) larger += other > keys[i];
    begin[larger] = keys[i];
  }
}

}  // namespace
}  // namespace fastppr
