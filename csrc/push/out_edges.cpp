#include "out_edges.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "../cpu/memory.h"
#include "../cpu/threads.h"

namespace fastppr {
namespace {

// Edges between two looks at whether to stop.
constexpr int64_t kBlock = 4096;

struct Survey {
  bool sorted, in_range;
};

Survey survey(const WalkEdges& edges, int threads) {
  std::atomic<bool> sorted{true}, in_range{true};
  in_parallel(threads, [&](Team& team) {
    const Range mine = team.share(edges.count);
    const uint32_t nodes = uint32_t(edges.nodes);
    int descents = 0, strays = 0;
    for (int64_t e = mine.begin; e < mine.end; ++e) {
      strays |= (uint32_t(edges.source[e]) >= nodes) | (uint32_t(edges.target[e]) >= nodes);
    }
    for (int64_t e = std::max<int64_t>(mine.begin, 1); e < mine.end; ++e) {
      descents |= edges.source[e] < edges.source[e - 1];
    }
    if (descents) sorted = false;
    if (strays) in_range = false;
  });
  return {sorted, in_range};
}

// Calls visit(e) in order for the edges of each source. Each thread scans all the edges and takes
// those of its own nodes, which needs no table for each thread. It prefetches counters[source].
template <class Visit>
void for_each_edge(const WalkEdges& edges, const uint32_t* counters, int threads, Stop& stop,
                   Visit visit) {
  constexpr int kAhead = 16;
  in_parallel(threads, [&](Team& team) {
    const Range nodes = team.share(edges.nodes);
    uint32_t mine[kBlock];
    for (int64_t begin = 0; begin < edges.count && !stop.poll(); begin += kBlock) {
      int count = 0;
      for (int64_t e = begin; e < std::min(edges.count, begin + kBlock); ++e) {
        mine[count] = uint32_t(e);
        count += uint64_t(edges.source[e] - nodes.begin) < uint64_t(nodes.end - nodes.begin);
      }
      for (int i = 0; i < count; ++i) {
        if (i + kAhead < count) __builtin_prefetch(counters + edges.source[mine[i + kAhead]]);
        visit(mine[i]);
      }
    }
  });
}

// Of an even number of values, the larger of the middle two.
double median(const double* values, int64_t count) {
  std::vector<double> copy(values, values + count);
  std::nth_element(copy.begin(), copy.begin() + count / 2, copy.end());
  return copy[count / 2];
}

}  // namespace

OutEdges::OutEdges(const WalkEdges& edges, int threads, Stop& stop)
    : nodes(edges.nodes), count(edges.count), targets(edges.target) {
  threads = threads_for(count, threads);
  const Survey found = survey(edges, threads);
  if (!found.in_range) throw std::invalid_argument("an edge names a node that is out of range");
  offsets.reserve(nodes + 2);
  advise_huge_pages(offsets.data(), (nodes + 2) * sizeof(uint32_t));
  std::vector<double> weights;
  if (found.sorted) {
    // Each node's last edge marks its end, and a node without edges ends where the one before does.
    offsets.resize(nodes + 1);
    for (int64_t e = 0; e < count; ++e) offsets[edges.source[e] + 1] = uint32_t(e + 1);
    for (int64_t node = 0; node < nodes; ++node) {
      offsets[node + 1] = std::max(offsets[node + 1], offsets[node]);
    }
  } else {
    weights.resize(edges.weight ? count : 0);
    sort_by_source(edges, weights.data(), threads, stop);
  }
  if (edges.weight && !stop.stopped()) {
    divide_weights(found.sorted ? edges.weight : weights.data(), edges.undirected);
  }
}

void OutEdges::sort_by_source(const WalkEdges& edges, double* weights, int threads, Stop& stop) {
  // Counts go two places on, so that filling the rows moves each start to its proper place.
  offsets.resize(nodes + 2);
  uint32_t *const counts = offsets.data() + 2, *const next = offsets.data() + 1;
  for_each_edge(edges, counts, threads, stop, [&](uint32_t e) { ++counts[edges.source[e]]; });
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  sorted_targets_.reset(new int32_t[count]);
  advise_huge_pages(sorted_targets_.get(), count * sizeof(int32_t));
  for_each_edge(edges, next, threads, stop, [&](uint32_t e) {
    const uint32_t place = next[edges.source[e]]++;
    sorted_targets_[place] = edges.target[e];
    if (edges.weight) weights[place] = edges.weight[e];
  });
  offsets.pop_back();
  targets = sorted_targets_.get();
}

// The bound on an undirected graph needs limits that are at most proportional to the weighted
// degrees. Dividing these by the median weight makes the weights' unit irrelevant. The mean would
// not do: one huge weight would shrink all other limits, and no query would stay local.
void OutEdges::divide_weights(const double* weights, bool undirected) {
  const double unit = undirected && count > 0 ? median(weights, count) : 1;
  shares.resize(count);
  std::vector<int64_t> limits(nodes);
  for (int32_t node = 0; node < nodes; ++node) {
    const double *begin = weights + offsets[node], *end = weights + offsets[node + 1];
    limits[node] = limit(node);
    if (begin == end) continue;
    const double largest = *std::max_element(begin, end);  // dividing by it prevents overflow
    double total = 0;
    for (const double* w = begin; w < end; ++w) total += *w / largest;
    for (const double* w = begin; w < end; ++w) shares[w - weights] = float(*w / largest / total);
    const double weighted = largest / unit * total * kUnit;
    if (undirected && weighted < limits[node]) {
      limits[node] = std::max<int64_t>(int64_t(weighted) & ~int64_t(1), 2);
    }
  }
  limits_ = std::move(limits);
}

}  // namespace fastppr
