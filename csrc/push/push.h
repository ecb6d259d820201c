// Personalized PageRank by local push (Andersen, Chung and Lang, 2006), for many queries at once.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "../stop.h"
#include "out_edges.h"

namespace fastppr {

// All the mass that ever reaches a node, kUnit / (alpha * eps), must fit in 63 bits.
constexpr double kLeastAlphaTimesEps = 1e-11;
// Below this, the rounding of weights to float32 could create more mass than a step removes.
constexpr double kLeastAlpha = 1e-6;

// Nodes for each query: those of query i are nodes[offsets[i]] to nodes[offsets[i + 1] - 1].
struct NodeLists {
  const int64_t *offsets, *nodes;
};

struct PushSettings {
  double alpha, eps;
  int64_t k;          // the most nodes that a row lists, at least 1
  bool by_node;       // rows are sorted by node, instead of by falling score and then by node
  bool sinks_return;  // a walk restarts at a node without edges, instead of being lost
  bool frontier;      // rows also list nodes that were never pushed, beyond the seed's neighbours
};

struct PushJob : PushSettings {
  int64_t queries;
  NodeLists seeds;
  const double* seed_weights;  // beside seeds.nodes; those of a query add up to 1
  NodeLists excluded;          // null offsets exclude nothing
  // [nodes] from 0 to 1, or null for ones. They multiply the scores, and 0 leaves a node out.
  const float* factors;
};

// One thread's memory. It is filled on first use, and left as found after each query, so that later
// queries cost nothing for the nodes that they do not reach. It serves one graph.
class PushWorkspace;
struct WorkspaceHandle {
  std::shared_ptr<PushWorkspace> workspace;
};

// The rows of a job, until its workspaces are used again.
class PushRows {
 public:
  // Uses a thread for each workspace. If it throws or is stopped, the workspaces must be dropped.
  PushRows(const OutEdges& graph, const PushJob& job, const std::vector<WorkspaceHandle*>& handles,
           Stop& stop);

  int64_t entries() const { return entries_before(rows_.size()); }
  // Writes the rows' lengths [queries], and their nodes and scores [entries].
  void write(int64_t* lengths, int64_t* nodes, float* scores, int threads) const;

 private:
  int64_t entries_before(int64_t query) const;

  struct Row {
    const PushWorkspace* home;
    int64_t begin, length;
    double scale;
  };
  std::vector<Row> rows_;
  const bool by_node_;
};

}  // namespace fastppr
