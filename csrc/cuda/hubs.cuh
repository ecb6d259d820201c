// Adds up the parts of a hub within the launch that sums them.
//
// The parts form a tree. Of up to kFanIn siblings, the thread that arrives last adds them all, in
// order and in float64, and carries the result up. Who arrives last varies, but the sum does not.
// No thread ever waits for another.
#pragma once

#include "vector.cuh"

namespace fastppr {
namespace {

constexpr int kFanIn = 16;  // fewer shorten each thread's additions and make the tree deeper

struct HubScratch {
  Hub* hub_of_part;    // [part_count]
  unsigned* arrivals;  // [part_count, vectors]; siblings count at the place of the second of them
};

__device__ inline void prepare_hubs(const Matrix& m, const HubScratch& scratch, int64_t vectors) {
  for_each_item(m.part_count * vectors, [&](int64_t at) { scratch.arrivals[at] = 0; });
  for_each_item(m.part_count, [&](int64_t part) {
    int64_t low = 0, high = m.hub_count;
    while (high - low > 1) {
      const int64_t middle = (low + high) / 2;
      (m.hubs[middle].first_part <= part ? low : high) = middle;
    }
    scratch.hub_of_part[part] = m.hubs[low];
  });
}

// Hands in `sum`, vector `v` of one part. One thread gets true, and the whole row's `sum`.
template <class V>
__device__ bool complete_hub(const HubScratch& scratch, V* parts, int64_t vectors, int part,
                             int64_t v, V& sum) {
  const Hub hub = scratch.hub_of_part[part];
  auto at = [&](int place) { return (hub.first_part + place) * vectors + v; };
  int place = part - hub.first_part;
  for (int apart = 1; apart < hub.parts; apart *= kFanIn) {
    const int first = place & -(apart * kFanIn);
    const int siblings = least(kFanIn, ((hub.parts - 1 - first) >> log2_up(apart)) + 1);
    if (siblings > 1) {
      parts[at(place)] = sum;
      if (!arrives_last(scratch.arrivals + at(first + apart), siblings)) return false;
      double total[V::kLanes] = {};
      for (int i = 0; i < siblings; ++i) {
        const V x = read_published(parts + at(first + i * apart));
        for (int lane = 0; lane < V::kLanes; ++lane) total[lane] += x[lane];
      }
      for (int lane = 0; lane < V::kLanes; ++lane) sum[lane] = Number<V>(total[lane]);
    }
    place = first;
  }
  return true;
}

}  // namespace
}  // namespace fastppr
