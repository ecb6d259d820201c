// The push itself. A query's mass starts as the residual of its seeds. Pushing a node hands 1 - α
// of its residual to its neighbours, and a node is pushed whenever its residual reaches its limit.
// A node's score is α times its inflow, which is all the mass that ever reached it.
//
// Mass is a 64-bit integer that is rounded down, so sums are exact and scores are lower bounds.
// Each node has one word, its residual minus its limit. A change of sign queues the node, and the
// lowest bit is set until the query reaches it. An edge thus costs one random access and no branch.
//
// Most rows are a few edges long, and a loop over each would be mispredicted each time. The rows of
// several queued nodes are therefore copied end to end, and one loop runs over them all.
#pragma once

#include <cstring>
#include <numeric>
#include <type_traits>
#include <utility>
#include <vector>

#include "../stop.h"
#include "buffer.h"
#include "out_edges.h"

namespace fastppr {

class Spread {
 public:
  explicit Spread(const OutEdges& graph) : graph_(graph), words_(storage_.reserve(graph.nodes)) {
    for (int32_t node = 0; node < graph.nodes; ++node)
      words_[node] = kUnreached - graph.limit(node);
  }

  void set_alpha(double alpha) {
    beta_ = 1 - alpha;
    for (int length = 1; length <= kShortRow; ++length) per_edge_[length] = beta_ / length;
  }

  // Seeds are pushed whatever their limit, so that a hub reaches its neighbours.
  void seed(int32_t node, double mass) {
    const int64_t place = tail_;
    hand_out(1, 0, [&](int64_t) { return node; }, [&](int64_t) { return even(mass); });
    tail_ = place + 1;  // hand_out writes the node to the queue in any case
  }

  // Pushes until every residual is below its limit, and returns the mass that left at sinks.
  double run(Stop& stop) {
    sunk_ = near_ = pushed_ = 0;
    while (head_ < tail_) {
      graph_.shares.empty() ? push_group<false>() : push_group<true>();
      if (near_ == 0) near_ = reached_;
      if (head_ >= kLongestLog && head_ >= tail_ - head_) shorten_log();
      if (followed_ >= next_poll_) {
        next_poll_ = followed_ + kWorkBetweenPolls;
        if (stop.poll()) return 0;
      }
    }
    settle();
    return beta_ * sunk_;
  }

  // After `run`, the residual that all pushes together took from their nodes.
  int64_t pushed() const { return pushed_; }

  // After `run`, reaches these nodes too, with no mass.
  void reach(const int64_t* nodes, int64_t count) {
    hand_out(count, 0, [=](int64_t i) { return nodes[i]; }, [](int64_t) { return 0; });
  }

  // After `run`, calls visit(node, inflow) for each reached node, and adds the result to its
  // inflow.
  template <class Visit>
  void for_each_reached(Visit visit) {
    int64_t* const words = words_;
    const int32_t* const nodes = reached_nodes_.data();
    const int64_t* const first_words = first_words_.data();
    for (int64_t i = 0, count = reached_; i < count; ++i) {
      words[nodes[i]] += even(visit(nodes[i], words[nodes[i]] - first_words[i]));
    }
  }

  // After `run`, sets a node's inflow to zero or less.
  void exclude(int32_t node) {
    if (!(words_[node] & kUnreached)) words_[node] = -graph_.limit(node);
  }

  // Excludes the nodes that were never pushed, except those that the first push reached.
  void exclude_frontier() {
    for (int64_t i = near_; i < reached_; ++i) {
      int64_t& word = words_[reached_nodes_.data()[i]];
      word = word < 0 ? first_words_.data()[i] - kUnreached : word;
    }
  }

  int64_t reached() const { return reached_; }
  const int32_t* reached_nodes() const { return reached_nodes_.data(); }
  int64_t followed() const { return followed_; }  // edges, in all queries so far

  // After `run`, lists those of the reached nodes `begin` to `end` whose inflow is at least
  // `least`, and returns their number. Every reached node must be collected once before `finish`.
  int collect(int64_t begin, int64_t end, int64_t least, int32_t* nodes, int64_t* inflows) {
    int64_t* const words = words_;
    const int32_t* const reached = reached_nodes_.data();
    const int64_t* const first_words = first_words_.data();
    const bool prefetches = prefetches_ && end + kAhead <= reached_;
    int64_t count = 0;
#pragma GCC unroll 4
    for (int64_t i = begin; i < end; ++i) {
      if (prefetches) __builtin_prefetch(words + reached[i + kAhead]);
      const int32_t node = reached[i];
      const int64_t first = first_words[i], inflow = words[node] - first;
      words[node] = first;
      nodes[count] = node;
      inflows[count] = inflow;
      count += inflow >= least;
    }
    return int(count);
  }

  void finish() { head_ = tail_ = reached_ = 0; }

 private:
  static constexpr int64_t kUnreached = 1;
  // Nodes pushed together. More hide more latency, but miss mass that they send to each other.
  static constexpr int kGroup = 32;
  // Longer rows get a loop of their own. Shorter ones are copied in whole blocks.
  static constexpr int kShortRow = 64, kBlock = 16;
  // Words are fetched this many edges early, in graphs too large for a core's own cache.
  static constexpr int kAhead = 32;
  static constexpr int64_t kMostNodesInCache = 1 << 15;
  // The queue doubles as a log of pushes, which saves a random access for each, up to this length.
  static constexpr int64_t kLongestLog = 1 << 16;
  static constexpr int64_t kWorkBetweenPolls = 1 << 16;

  void make_room(int64_t edges) {
    queue_.reserve(tail_ + edges);
    reached_nodes_.reserve(reached_ + edges);
    first_words_.reserve(reached_ + edges);
    followed_ += edges;
  }

  // Adds mass(i), which is even, to the residual of target(i), for each i below `count`. Another
  // `spare` targets can be read.
  template <class Target, class Mass>
  void hand_out(int64_t count, int64_t spare, Target target, Mass mass) {
    make_room(count);
    if (prefetches_ && spare >= kAhead) return add<true>(count, target, mass);
    add<false>(count, target, mass);
  }

  template <bool kPrefetch, class Target, class Mass>
  __attribute__((noinline)) void add(int64_t count, Target target, Mass mass) {
    int64_t *const words = words_, *const first_words = first_words_.data();
    int32_t *const queue = queue_.data(), *const reached_nodes = reached_nodes_.data();
    int64_t tail = tail_, reached = reached_;
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      if (kPrefetch) __builtin_prefetch(words + uint32_t(target(i + kAhead)));
      const uint32_t node = target(i);
      const int64_t before = words[node], after = (before + mass(i)) & ~kUnreached;
      words[node] = after;
      reached_nodes[reached] = node;
      first_words[reached] = before;
      reached += before & kUnreached;
      queue[tail] = node;
      tail += uint64_t(before ^ after) >> 63;
    }
    tail_ = tail;
    reached_ = reached;
  }

  static int64_t even(double mass) { return int64_t(mass) & ~kUnreached; }

  template <bool kWeighted>
  void push_group() {
    const int count = int(std::min<int64_t>(kGroup, tail_ - head_));
    const int32_t* const nodes = queue_.data() + head_;
    int64_t* const residuals = log_.reserve(head_ + count) + head_;
    const uint32_t* const offsets = graph_.offsets.data();
    const int32_t* const all_targets = graph_.targets;
    const float* const all_shares = graph_.shares.data();
    int64_t* const words = words_;
    head_ += count;

    uint32_t begins[kGroup], lengths[kGroup];
    double corrections[kGroup];
    for (int i = 0; i < count; ++i) {
      const int32_t node = nodes[i];
      const uint32_t begin = offsets[node], length = offsets[node + 1] - begin;
      __builtin_prefetch(all_targets + begin);
      if (kWeighted) __builtin_prefetch(all_shares + begin);
      const int64_t limit = kWeighted ? graph_.limit(node) : OutEdges::unweighted_limit(length);
      residuals[i] = words[node] + limit;
      corrections[i] = kWeighted ? graph_.correction(node) : 1;
      words[node] = -limit;
      begins[i] = begin;
      lengths[i] = length;
    }

    constexpr int kRoom = kGroup * kShortRow + std::max(kBlock, kAhead);
    int32_t targets[kRoom];
    uint8_t owners[kRoom];
    float shares[kWeighted ? kRoom : 1];
    std::conditional_t<kWeighted, double, int64_t> masses[kGroup];
    int others[kGroup], other_count = 0;
    int64_t copied = 0;
    const int64_t last_short_begin = graph_.count - kShortRow;  // blocks read past a row's end
    for (int i = 0; i < count; ++i) {
      const int64_t begin = begins[i], length = lengths[i];
      if (uint64_t(length - 1) >= kShortRow || begin > last_short_begin) {
        others[other_count++] = i;
        continue;
      }
      if constexpr (kWeighted) {
        masses[i] = residuals[i] * beta_ * corrections[i];
      } else {
        masses[i] = even(residuals[i] * per_edge_[length]);
      }
      int64_t e = 0;
      do {
        std::memcpy(targets + copied + e, all_targets + begin + e, kBlock * sizeof(int32_t));
        if (kWeighted) {
          std::memcpy(shares + copied + e, all_shares + begin + e, kBlock * sizeof(float));
        }
        std::memset(owners + copied + e, i, kBlock);
      } while ((e += kBlock) < length);
      copied += length;
    }
    std::fill_n(targets + copied, kAhead, 0);
    hand_out(
        copied, kAhead, [&](int64_t e) { return targets[e]; },
        [&](int64_t e) {
          if constexpr (kWeighted)
            return even(masses[owners[e]] * shares[e]);
          else
            return masses[owners[e]];
        });
    for (int j = 0; j < other_count; ++j) {
      const int i = others[j];
      push_row<kWeighted>(begins[i], lengths[i], residuals[i], corrections[i]);
    }
  }

  template <bool kWeighted>
  void push_row(int64_t begin, int64_t length, int64_t residual, double correction) {
    if (length == 0) {
      sunk_ += residual;
      return;
    }
    const int64_t spare = graph_.count - begin - length;
    const auto target = [row = graph_.targets + begin](int64_t e) { return row[e]; };
    const double mass = residual * beta_ * correction;
    if constexpr (kWeighted) {
      const float* const shares = graph_.shares.data() + begin;
      hand_out(length, spare, target, [=](int64_t e) { return even(mass * shares[e]); });
    } else {
      hand_out(length, spare, target, [each = even(mass / length)](int64_t) { return each; });
    }
  }

  // Moves the log into a total for each node, so that memory stays bounded at any eps.
  void shorten_log() {
    if (totals_.empty()) totals_.resize(graph_.nodes);
    int32_t* const queue = queue_.data();
    pushed_ = std::accumulate(log_.data(), log_.data() + head_, pushed_);
    for (int64_t i = 0; i < head_; ++i) totals_[queue[i]] += log_.data()[i];
    std::copy(queue + head_, queue + tail_, queue);
    tail_ -= head_;
    head_ = 0;
    has_totals_ = true;
  }

  // Adds what each node pushed to its residual, which gives its inflow.
  void settle() {
    int64_t* const words = words_;
    const int32_t* const queue = queue_.data();
    const int64_t* const log = log_.data();
    for (int64_t i = 0, count = head_; i < count; ++i) words[queue[i]] += log[i];
    pushed_ = std::accumulate(log, log + head_, pushed_);
    if (!std::exchange(has_totals_, false)) return;
    for (int64_t i = 0; i < reached_; ++i) {
      const int32_t node = reached_nodes_.data()[i];
      words[node] += std::exchange(totals_[node], 0);
    }
  }

  const OutEdges& graph_;
  const bool prefetches_ = graph_.nodes > kMostNodesInCache;
  Buffer<int64_t> storage_;
  int64_t* const words_;
  Buffer<int32_t> queue_;  // nodes before head_ were pushed, and those up to tail_ wait
  Buffer<int64_t> log_;    // the residual that each node before head_ pushed
  Buffer<int32_t> reached_nodes_;
  Buffer<int64_t> first_words_;  // the word that each reached node had before the query
  std::vector<int64_t> totals_;
  bool has_totals_ = false;
  int64_t head_ = 0, tail_ = 0, reached_ = 0, near_ = 0, sunk_ = 0, pushed_ = 0, followed_ = 0,
          next_poll_ = kWorkBetweenPolls;
  double beta_ = 0, per_edge_[kShortRow + 1] = {};
};

}  // namespace fastppr
