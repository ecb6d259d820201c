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
// Below this, rounding mass down could lose about as much as the restarts take.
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

// What a query's scores are multiplied by and topped up with before they are ranked.
struct Adjustment {
  const float* factors;   // [nodes] not negative, or null for ones; 0 leaves a node out
  double largest_factor;  // above 0, and no less than any factor
  // [nodes] where a long walk ends up, or null. It covers one component of an undirected graph. A
  // query inside that component has the mass that its scores lack shared out in these parts, and
  // its best nodes are then scored again from their neighbours. Its seeds must be in rising order.
  const float* background;
  const int64_t* hubs;  // [hub_count] the nodes by falling background · factor, where it is above 0
  int64_t hub_count;
};

struct PushJob : PushSettings, Adjustment {
  int64_t queries;
  NodeLists seeds;
  const double* seed_weights;  // beside seeds.nodes; those of a query add up to 1
  NodeLists excluded;          // null offsets exclude nothing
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
  // The number of edges that the queries followed, which measures their cost.
  int64_t work() const;
  // Writes the rows' lengths [queries], and their nodes and scores [entries].
  void write(int64_t* lengths, int64_t* nodes, float* scores, int threads) const;

 private:
  int64_t entries_before(int64_t query) const;

  struct Row {
    const PushWorkspace* home;
    int64_t begin, length, work;
  };
  std::vector<Row> rows_;
  const bool by_node_;
};

}  // namespace fastppr
