#include "out_edges.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "../cpu/memory.h"
#include "../graph/owners.h"

namespace fastppr {
namespace {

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

// Calls visit(e) in order for the edges of each source. It prefetches counters[source].
template <class Visit>
void for_each_edge(const WalkEdges& edges, const uint32_t* counters, int threads, Stop& stop,
                   Visit visit) {
  auto prefetch = [&](uint32_t, uint32_t near) __attribute__((always_inline)) {
    __builtin_prefetch(counters + edges.source[near]);
  };
  in_parallel(
      threads,
      [&](Team& team) { for_own_edges(team, edges.source, edges.count, true, visit, prefetch); },
      &stop);
}

// Of edges that are sorted by source. Each node starts where the sources first reach it.
void find_starts(const WalkEdges& edges, uint32_t* offsets, int threads) {
  in_parallel(threads, [&](Team& team) {
    const Range nodes = team.share(edges.nodes + 1);
    const int32_t* const end = edges.source + edges.count;
    const int32_t* next = std::lower_bound(edges.source, end, nodes.begin);
    const int32_t* const last = std::lower_bound(next, end, nodes.end - 1);
    if (nodes.begin == nodes.end) return;
    // Each node's last edge marks its end, and a node without edges ends where the one before does.
    offsets[nodes.begin] = uint32_t(next - edges.source);
    for (; next < last; ++next) offsets[*next + 1] = uint32_t(next + 1 - edges.source);
    for (int64_t node = nodes.begin + 1; node < nodes.end; ++node) {
      offsets[node] = std::max(offsets[node], offsets[node - 1]);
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
    offsets.resize(nodes + 1);
    find_starts(edges, offsets.data(), threads);
  } else {
    weights.resize(edges.weight ? count : 0);
    sort_by_source(edges, weights.data(), threads, stop);
  }
  if (edges.weight && !stop.stopped()) {
    divide_weights(found.sorted ? edges.weight : weights.data(), edges.undirected, threads);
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
// not do: one huge weight would shrink all other limits. A query stays local only while each edge
// that it follows uses up some mass, so light weights lower a limit by kMostLowering at most.
void OutEdges::divide_weights(const double* weights, bool undirected, int threads) {
  constexpr double kMostLowering = 16;
  const double unit = undirected && count > 0 ? median(weights, count) : 1;
  shares.resize(count);
  std::vector<Weighted> found(nodes);
  auto divide = [&](int32_t node) -> Weighted {
    const double *begin = weights + offsets[node], *end = weights + offsets[node + 1];
    if (begin == end) return {limit(node), 1};
    const double largest = *std::max_element(begin, end);  // dividing by it prevents overflow
    double total = 0, rounded = 0;
    for (const double* w = begin; w < end; ++w) total += *w / largest;
    for (const double* w = begin; w < end; ++w) {
      rounded += shares[w - weights] = float(*w / largest / total);
    }
    const double plain = limit(node),
                 weighted = undirected ? largest / unit * total * kUnit : plain;
    return {int64_t(std::clamp(weighted, plain / kMostLowering, plain)) & ~int64_t(1), 1 / rounded};
  };
  in_parallel(threads, [&](Team& team) {
    const Range mine = team.share(nodes);
    for (int64_t node = mine.begin; node < mine.end; ++node) found[node] = divide(int32_t(node));
  });
  weighted_ = std::move(found);
}

}  // namespace fastppr
