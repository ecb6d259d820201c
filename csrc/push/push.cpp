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
uint64_t key_of(float inflow, int32_t node) {
  uint32_t bits;
  std::memcpy(&bits, &inflow, sizeof(bits));
  return uint64_t(bits) << 32 | ~uint32_t(node);
}

int32_t node_of(uint64_t key) { return int32_t(~uint32_t(key)); }

float inflow_of(uint64_t key) {
  const uint32_t bits = uint32_t(key >> 32);
  float inflow;
  std::memcpy(&inflow, &bits, sizeof(inflow));
  return inflow;
}

// With its halves swapped, a larger key has a smaller node.
uint64_t swap_halves(uint64_t key) { return key << 32 | key >> 32; }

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
  explicit PushWorkspace(const OutEdges& graph) : spread_(graph) {}

  void start(const PushJob& job) {
    spread_.set_alpha(job.alpha);
    size_ = 0;
  }

  // Appends the keys of a query's row, and returns what turns their inflows into scores.
  double answer(const PushJob& job, int64_t query, Stop& stop) {
    const double mass = kUnit * std::max((1 - job.alpha) / job.eps, kLeastUnits);
    for (int64_t i = job.seeds.offsets[query]; i < job.seeds.offsets[query + 1]; ++i) {
      spread_.seed(int32_t(job.seeds.nodes[i]), mass * job.seed_weights[i]);
    }
    const double lost = spread_.run(stop);
    if (stop.stopped()) return 0;
    if (!job.frontier) spread_.exclude_frontier();
    if (const int64_t* offsets = job.excluded.offsets) {
      for (int64_t i = offsets[query]; i < offsets[query + 1]; ++i) {
        spread_.exclude(int32_t(job.excluded.nodes[i]));
      }
    }
    const int64_t length = keep_best(job);
    uint64_t* const row = keys_.data() + size_;
    if (job.by_node) std::transform(row, row + length, row, swap_halves);
    sort_descending(row, row + length);
    size_ += length;
    // Walks that restart at sinks repeat the others, which only rescales the scores.
    return job.alpha / (job.sinks_return ? mass - lost : mass);
  }

  const uint64_t* keys() const { return keys_.data(); }
  int64_t size() const { return size_; }

 private:
  // However large eps or α is, a seed starts with enough mass to keep its digits.
  static constexpr double kLeastUnits = 4;

  // Nodes were reached roughly in the order of their scores. So after the first few, nearly all
  // fall below the k-th best so far and never become keys.
  int64_t keep_best(const PushJob& job) {
    constexpr int kBatch = 128;
    int32_t nodes[kBatch];
    int64_t inflows[kBatch], length = 0, least = 1;
    const int64_t reached = spread_.reached();
    for (int64_t begin = 0; begin < reached; begin += kBatch) {
      const int64_t end = std::min(reached, begin + kBatch);
      const int count = spread_.collect(begin, end, least, nodes, inflows);
      uint64_t* const row = keys_.reserve(size_ + length + count) + size_;
      for (int i = 0; i < count; ++i) {
        const float inflow = float(inflows[i]) * (job.factors ? job.factors[nodes[i]] : 1);
        row[length] = key_of(inflow, nodes[i]);
        length += inflow > 0;
      }
      if (length >= 3 * job.k || (end == reached && length > job.k)) {
        select_descending(row, row + job.k - 1, row + length);
        length = job.k;
        least = int64_t(std::nextafter(inflow_of(row[length - 1]), 0.f)) + 1;
      }
    }
    spread_.finish();
    return length;
  }

  Spread spread_;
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
        const int64_t begin = workspace->size();
        const double scale = workspace->answer(job, query, stop);
        if (stop.stopped()) return;
        rows_[query] = {workspace.get(), begin, workspace->size() - begin, scale};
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
        scores[at] = float(inflow_of(key) * row.scale);
      }
    }
  });
}

}  // namespace fastppr
