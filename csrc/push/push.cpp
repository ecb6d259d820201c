// Threads take queries in turn. Each spreads a query's mass (spread.h) and keeps the best nodes.
//
// A seed starts with (1 - α) / eps units and a node's limit is its degree, so residuals end below
// eps · degree / (1 - α). A score already holds the α of its node's residual that would stay there.
// On an undirected graph, the rest of all residuals can add at most eps · degree to it.
#include "push.h"

#include <cmath>
#include <stdexcept>

#include "../cpu/threads.h"
#include "select.h"
#include "spread.h"

namespace fastppr {
namespace {

// A key holds a float's bits above a node's inverted id. Larger keys are better, and none are
// equal.
uint64_t key_of(float score, int32_t node) {
  uint32_t bits;
  std::memcpy(&bits, &score, sizeof(bits));
  return uint64_t(bits) << 32 | ~uint32_t(node);
}

int32_t node_of(uint64_t key) { return int32_t(~uint32_t(key)); }

float score_of(uint64_t key) {
  const uint32_t bits = uint32_t(key >> 32);
  float score;
  std::memcpy(&score, &bits, sizeof(score));
  return score;
}

// With its halves swapped, a larger key has a smaller node.
uint64_t swap_halves(uint64_t key) { return key << 32 | key >> 32; }

Range range_of(const NodeLists& lists, int64_t query) {
  return lists.offsets ? Range{lists.offsets[query], lists.offsets[query + 1]} : Range{0, 0};
}

// The weight of a node among the sorted `seeds` of a query, or 0.
double weight_of(const PushJob& job, Range seeds, int32_t node) {
  const int64_t* const nodes = job.seeds.nodes;
  const int64_t at = std::lower_bound(nodes + seeds.begin, nodes + seeds.end, node) - nodes;
  return at < seeds.end && nodes[at] == node ? job.seed_weights[at] : 0;
}

void check_nodes(const NodeLists& lists, int64_t queries, int64_t nodes) {
  if (!lists.offsets) return;
  for (int64_t i = lists.offsets[0]; i < lists.offsets[queries]; ++i) {
    if (lists.nodes[i] < 0 || lists.nodes[i] >= nodes) {
      throw std::invalid_argument("a query names a node that is out of range");
    }
  }
}

}  // namespace

class PushWorkspace {
 public:
  explicit PushWorkspace(const OutEdges& graph) : graph_(graph), spread_(graph) {}

  void start(const PushJob& job) {
    spread_.set_alpha(job.alpha);
    size_ = 0;
  }

  // Appends the keys of a query's row.
  void answer(const PushJob& job, int64_t query, Stop& stop) {
    const Range seeds = range_of(job.seeds, query), excluded = range_of(job.excluded, query);
    const double mass = starting_mass(job, seeds);
    bool tops_up = job.background && seeds.begin < seeds.end;
    for (int64_t i = seeds.begin; i < seeds.end; ++i) {
      spread_.seed(int32_t(job.seeds.nodes[i]), mass * job.seed_weights[i]);
      tops_up = tops_up && job.background[job.seeds.nodes[i]] > 0;
    }
    const int64_t followed = spread_.followed();
    const double lost = spread_.run(stop);
    if (stop.stopped()) return;
    const double scale = job.alpha / (job.sinks_return ? mass - lost : mass);
    const int64_t candidates = tops_up ? kCandidatesForEach * job.k : job.k;
    if (!job.frontier) spread_.exclude_frontier();
    const double lacking = std::max(1 - (mass + (1 - job.alpha) * spread_.pushed()) * scale, 0.0);
    if (tops_up) top_up(job, candidates + excluded.end - excluded.begin, lacking, scale);
    for (int64_t i = excluded.begin; i < excluded.end; ++i) {
      spread_.exclude(int32_t(job.excluded.nodes[i]));
    }
    int64_t length = keep_best(job, candidates, scale);
    uint64_t* const row = keys_.data() + size_;
    if (tops_up) {
      pull(job, seeds, lacking, (spread_.followed() - followed) / job.k, row, length);
      if (length > job.k) select_descending(row, row + job.k - 1, row + length);
      length = std::min(length, job.k);
    }
    spread_.finish();
    if (job.by_node) std::transform(row, row + length, row, swap_halves);
    sort_descending(row, row + length);
    size_ += length;
  }

  const uint64_t* keys() const { return keys_.data(); }
  int64_t size() const { return size_; }
  int64_t followed() const { return spread_.followed(); }

 private:
  // However large eps or α is, a seed starts with enough mass to keep its digits.
  static constexpr double kLeastUnits = 4;

  // With a background, this many nodes are scored again for each that is listed.
  static constexpr int64_t kCandidatesForEach = 2;

  // Shares out the score that a row is `lacking`. Of the nodes that the push did not reach, only
  // the first `hubs` can rank.
  void top_up(const PushJob& job, int64_t hubs, double lacking, double scale) {
    densities_.resize(graph_.nodes);
    spread_.reach(job.hubs, std::min(job.hub_count, hubs));
    spread_.for_each_reached([densities = densities_.data(), parts = job.background, scale,
                              mass = lacking / scale](int32_t node, int64_t inflow) {
      densities[node] = float(inflow * scale) / parts[node];
      return mass * parts[node];
    });
  }

  // Scores each of the `keys` again from its neighbours' scores, which averages their errors. Nodes
  // with over `most_edges` would cost more than the push did, and keep their scores.
  void pull(const PushJob& job, Range seeds, double lacking, int64_t most_edges, uint64_t* keys,
            int64_t count) {
    for (uint64_t* key = keys; key < keys + count; ++key) {
      const int32_t node = node_of(*key);
      const int64_t begin = graph_.offsets[node], end = graph_.offsets[node + 1];
      if (end - begin > most_edges) continue;
      double mean = 0;
      if (graph_.shares.empty()) {
        for (int64_t e = begin; e < end; ++e) mean += densities_[graph_.targets[e]];
        mean /= end - begin;
      } else {
        for (int64_t e = begin; e < end; ++e)
          mean += graph_.shares[e] * densities_[graph_.targets[e]];
      }
      const double stepped = job.background[node] * (mean + lacking);
      const double score = job.alpha * weight_of(job, seeds, node) + (1 - job.alpha) * stepped;
      const float ranked = float(score) * (job.factors ? job.factors[node] : 1);
      if (ranked > 0) *key = key_of(ranked, node);
    }
    for (int64_t i = 0; i < spread_.reached(); ++i) densities_[spread_.reached_nodes()[i]] = 0;
  }

  // Walks that restart at sinks repeat the others, which rescales the scores and their errors. So
  // a query starts with more mass by as much as its own sinks will hand straight back.
  double starting_mass(const PushJob& job, Range seeds) const {
    double at_sinks = 0;
    for (int64_t i = seeds.begin; i < seeds.end && job.sinks_return; ++i) {
      const uint32_t* const row = graph_.offsets.data() + job.seeds.nodes[i];
      at_sinks += row[0] == row[1] ? job.seed_weights[i] : 0;
    }
    const double beta = 1 - job.alpha;
    return kUnit * std::max(beta / job.eps, kLeastUnits) / (1 - beta * at_sinks);
  }

  // Nodes were reached roughly in the order of their scores. So after the first few, nearly all
  // fall below the k-th best so far and never become keys.
  int64_t keep_best(const PushJob& job, int64_t k, double scale) {
    constexpr int kBatch = 128;
    int32_t nodes[kBatch];
    int64_t inflows[kBatch], length = 0, least = 1;
    const int64_t reached = spread_.reached();
    const double inflow_per_score = (1 - 1e-6) / (scale * job.largest_factor);  // low, for ties
    for (int64_t begin = 0; begin < reached; begin += kBatch) {
      const int64_t end = std::min(reached, begin + kBatch);
      const int count = spread_.collect(begin, end, least, nodes, inflows);
      uint64_t* const row = keys_.reserve(size_ + length + count) + size_;
      for (int i = 0; i < count; ++i) {
        const float score = float(inflows[i] * scale) * (job.factors ? job.factors[nodes[i]] : 1);
        row[length] = key_of(score, nodes[i]);
        length += score > 0;
      }
      if (length >= 3 * k || (end == reached && length > k)) {
        select_descending(row, row + k - 1, row + length);
        length = k;
        least = int64_t(score_of(row[length - 1]) * inflow_per_score) + 1;
      }
    }
    return length;
  }

  const OutEdges& graph_;
  Spread spread_;
  std::vector<float> densities_;  // [nodes] score over background; zero between queries
  Buffer<uint64_t> keys_;
  int64_t size_ = 0;
};

PushRows::PushRows(const OutEdges& graph, const PushJob& job,
                   const std::vector<WorkspaceHandle*>& handles, Stop& stop)
    : rows_(job.queries), by_node_(job.by_node) {
  if (!(job.alpha >= kLeastAlpha && job.alpha <= 1 && job.alpha * job.eps >= kLeastAlphaTimesEps) ||
      job.k < 1 || job.k > INT32_MAX || handles.empty()) {
    throw std::invalid_argument("the push was given a setting that is out of range");
  }
  check_nodes(job.seeds, job.queries, graph.nodes);
  check_nodes(job.excluded, job.queries, graph.nodes);
  // Neighbouring queries often reach the same nodes, so a thread takes several in a row.
  const int64_t threads = handles.size();
  const int64_t turn = std::clamp<int64_t>(job.queries / (16 * threads), 1, 32);
  alignas(kApart) std::atomic<int64_t> next{0};
  std::atomic<bool> out_of_memory{false};
  const auto serve = [&](std::shared_ptr<PushWorkspace>& workspace) {
    if (!workspace) workspace = std::make_shared<PushWorkspace>(graph);
    workspace->start(job);
    for (int64_t first; (first = next.fetch_add(turn)) < job.queries;) {
      for (int64_t query = first; query < std::min(job.queries, first + turn); ++query) {
        const int64_t begin = workspace->size(), followed = workspace->followed();
        workspace->answer(job, query, stop);
        if (stop.stopped()) return;
        rows_[query] = {workspace.get(), begin, workspace->size() - begin,
                        workspace->followed() - followed};
      }
    }
  };
  auto work = [&](Team& team) {
    try {
      serve(handles[team.member]->workspace);
    } catch (const std::bad_alloc&) {
      out_of_memory = true;
      stop.request();
    }
  };
  in_parallel(int(threads), work, &stop);
  if (out_of_memory) throw std::bad_alloc();
}

int64_t PushRows::entries_before(int64_t query) const {
  int64_t total = 0;
  for (int64_t q = 0; q < query; ++q) total += rows_[q].length;
  return total;
}

int64_t PushRows::work() const {
  int64_t total = 0;
  for (const Row& row : rows_) total += row.work;
  return total;
}

void PushRows::write(int64_t* lengths, int64_t* nodes, float* scores, int threads) const {
  in_parallel(threads_for(entries(), threads), [&](Team& team) {
    const Range queries = team.share(rows_.size());
    int64_t at = entries_before(queries.begin);
    for (int64_t query = queries.begin; query < queries.end; ++query) {
      const Row& row = rows_[query];
      lengths[query] = row.length;
      const uint64_t* const keys = row.home->keys() + row.begin;
      for (int64_t i = 0; i < row.length; ++i, ++at) {
        const uint64_t key = by_node_ ? swap_halves(keys[i]) : keys[i];
        nodes[at] = node_of(key);
        scores[at] = score_of(key);
      }
    }
  });
}

}  // namespace fastppr
