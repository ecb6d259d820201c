// Label propagation finds communities, which suits social and citation graphs. Breadth-first search
// orders the communities and the nodes inside them, which suits meshes and small components.
#include "locality.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>

#include "../mask.h"

namespace fastppr {
namespace {

// Rounds of label propagation: more find cleaner communities, and each costs about ten steps.
constexpr int kRounds = 8;
// Neighbours that vote on a node's label in one round.
constexpr int64_t kVoters = 32;
// A community stops growing here, or one label would swallow a well-connected graph.
constexpr int32_t kLargestCommunity = 8192;
// Neighbours closer than this many rows count as equally near.
constexpr double kNear = 256;
constexpr int64_t kRowsBetweenLooks = 4096;  // at whether to stop

std::vector<int32_t> breadth_first(const Adjacency& g, Stop& stop) {
  std::vector<int32_t> queue;
  queue.reserve(g.rows);
  std::vector<bool> seen(g.rows);
  auto visit = [&](int32_t row) {
    if (!seen[row]) queue.push_back(row);
    seen[row] = true;
  };
  size_t head = 0;
  for (int64_t root = 0; root < g.rows; ++root) {
    for (visit(int32_t(root)); head < queue.size(); ++head) {
      if (head % kRowsBetweenLooks == 0) stop.check();
      const int32_t row = queue[head];
      for (int64_t e = g.offsets[row]; e < g.offsets[row + 1]; ++e) visit(g.indices[e]);
    }
  }
  return queue;
}

std::vector<int32_t> communities(const Adjacency& g, Stop& stop) {
  struct Community {
    int32_t size = 1, votes = 0;
  };
  std::vector<Community> community(g.rows);
  std::vector<int32_t> labels(g.rows);
  std::iota(labels.begin(), labels.end(), 0);
  for (int round = 0; round < kRounds; ++round) {
    int64_t moved = 0;
    for (int64_t row = 0; row < g.rows; ++row) {
      if (row % kRowsBetweenLooks == 0) stop.check();
      const int64_t length = g.offsets[row + 1] - g.offsets[row];
      const int64_t stride = std::max<int64_t>(1, divide_up(length, kVoters));
      int32_t ballots[kVoters];
      int count = 0;
      for (int64_t e = g.offsets[row] + round % stride; e < g.offsets[row + 1]; e += stride) {
        ballots[count] = labels[g.indices[e]];
        count += g.indices[e] != row;
      }
      for (int i = 0; i < count; ++i) ++community[ballots[i]].votes;
      // Ties are broken at random: the first or the largest label would spread across communities.
      const int32_t own = labels[row];
      const uint32_t salt = uint32_t(mix64(row * kRounds + round));
      uint64_t best = uint32_t(own);
      for (int i = 0; i < count; ++i) {
        const int32_t label = ballots[i];
        Community& c = community[label];
        const uint64_t luck = ((label ^ salt) * 0x9e3779b1u) >> 16;
        const uint64_t score = uint64_t(c.votes) << 48 | luck << 32 | uint32_t(label);
        best = std::max(best, c.size < kLargestCommunity || label == own ? score : 0);
        c.votes = 0;
      }
      labels[row] = int32_t(best);
      --community[own].size;
      ++community[labels[row]].size;
      moved += labels[row] != own;
    }
    if (moved * 50 < g.rows) break;
  }
  return labels;
}

// Groups `sequence` by label, keeping the order of the groups' first members and inside each group.
std::vector<int32_t> group(const std::vector<int32_t>& sequence,
                           const std::vector<int32_t>& labels) {
  std::vector<int32_t> sizes(labels.size()), next(labels.size(), -1), grouped(labels.size());
  for (int32_t label : labels) ++sizes[label];
  int32_t used = 0;
  for (int32_t row : sequence) {
    const int32_t label = labels[row];
    if (next[label] < 0) {
      next[label] = used;
      used += sizes[label];
    }
    grouped[next[label]++] = row;
  }
  return grouped;
}

// The mean logarithm of the distance between neighbours, on a sample of the rows.
double spread(const Adjacency& g, const std::vector<int32_t>& sequence) {
  std::vector<int32_t> position(g.rows);
  for (int64_t i = 0; i < g.rows; ++i) position[sequence[i]] = int32_t(i);
  double total = 0, count = 1;
  for (int64_t row = 0, stride = g.rows / 8192 | 1; row < g.rows; row += stride) {
    const int64_t end = std::min(g.offsets[row + 1], g.offsets[row] + 8 * kVoters);
    for (int64_t e = g.offsets[row]; e < end; ++e, ++count) {
      total += std::log2(1 + std::abs(position[row] - position[g.indices[e]]) / kNear);
    }
  }
  return total / count;
}

}  // namespace

std::vector<int32_t> local_sequence(const Adjacency& graph, Stop& stop) {
  constexpr double kWorthwhile = 0.9;  // of the present spread
  std::vector<int32_t> present(graph.rows);
  std::iota(present.begin(), present.end(), 0);
  const std::vector<int32_t> found = group(breadth_first(graph, stop), communities(graph, stop));
  if (spread(graph, found) < kWorthwhile * spread(graph, present)) return found;
  return {};
}

}  // namespace fastppr
