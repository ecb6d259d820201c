// A graph as the local push reads it: the edges that leave each node, in the order given.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "../stop.h"

namespace fastppr {

// The push counts mass in integers, with this many for each unit of a node's degree.
constexpr int64_t kUnit = int64_t(1) << 24;

struct WalkEdges {
  const int32_t *source, *target;  // [count]
  const double* weight;            // [count], finite and above zero; null stands for ones
  int64_t count, nodes;
  bool undirected;  // read only where there are weights
};

class OutEdges {
 public:
  // Edges that are sorted by source are used in place, so `edges.target` must outlive this object.
  // Throws on an id out of range.
  OutEdges(const WalkEdges& edges, int threads, Stop& stop);

  // The residual at which a node is pushed: its degree in units. It is even and above zero.
  int64_t limit(int32_t node) const {
    if (weighted_.empty()) return unweighted_limit(offsets[node + 1] - offsets[node]);
    return weighted_[node].limit;
  }
  static int64_t unweighted_limit(int64_t edges) { return (edges + (edges == 0)) * kUnit; }

  // With weights, what makes the shares of a node add up to 1 although each was rounded.
  double correction(int32_t node) const { return weighted_[node].correction; }

  const int64_t nodes, count;
  std::vector<uint32_t> offsets;  // [nodes + 1]
  const int32_t* targets;         // [count]
  std::vector<float> shares;      // [count] each edge's part of its source's weight, or empty

 private:
  void sort_by_source(const WalkEdges& edges, double* weights, int threads, Stop& stop);
  void divide_weights(const double* weights, bool undirected, int threads);

  std::unique_ptr<int32_t[]> sorted_targets_;
  struct Weighted {
    int64_t limit;
    double correction;
  };
  std::vector<Weighted> weighted_;  // [nodes], or empty
};

}  // namespace fastppr
