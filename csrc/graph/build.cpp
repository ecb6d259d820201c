#include "build.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <numeric>
#include <stdexcept>

#include "../cpu/memory.h"
#include "../cpu/threads.h"
#include "../mask.h"
#include "owners.h"

namespace fastppr {
namespace {

// Rows are sorted by length inside windows of this many. Larger windows make longer tiles; smaller
// ones keep more of the sequence's locality.
constexpr int64_t kWindow = 4096;
constexpr int64_t kEdgesBetweenLooks = 1 << 20;  // at whether to stop

// Counters of fewer rows stay in cache, and are not prefetched.
constexpr int64_t kFewestRowsToPrefetch = 32768;

// The element for `node`, or another if that id is out of range, as it has yet to be checked.
template <class T>
const T& element(const T* array, int32_t node, int64_t size) {
  return array[std::min<int64_t>(uint32_t(node), size - 1)];
}

// Random access to a large array would otherwise miss the TLB each time.
template <class T>
std::vector<T> on_huge_pages(int64_t size) {
  std::vector<T> array;
  array.reserve(size);
  advise_huge_pages(array.data(), size * sizeof(T));
  array.resize(size);
  return array;
}

// Every thread reads all the edges, so it takes more of them to repay one.
int threads_to_sort(const EdgeList& edges) { return threads_for(edges.count / 4, edges.threads); }

// Calls visit(state, column, id) for each entry, in the order that its row sums it. `states` [rows]
// holds each row's state, which is first set to start(node). `prefetch` is as in `for_own_edges`.
template <class State, class Start, class Visit, class Prefetch>
void for_each_entry(const EdgeList& shared_edges, State* states, Stop& stop, Start start,
                    Visit visit, Prefetch prefetch) {
  const bool adds_loops = shared_edges.loops != Loops::kNone;
  const std::unique_ptr<uint32_t[]> loops(new uint32_t[adds_loops ? shared_edges.rows : 0]);
  std::atomic<bool> out_of_range{false};
  auto work = [&, loop_ids = loops.get()](Team& team) {
    const EdgeList edges = shared_edges;  // a copy that no store can alias
    const bool single_loops = edges.loops == Loops::kKeep || edges.loops == Loops::kReplace;
    const Range nodes = team.share(edges.rows);
    for (int64_t node = nodes.begin; node < nodes.end; ++node) {
      states[node] = start(node);
      if (adds_loops) loop_ids[node] = uint32_t(edges.count + node);
    }
    team.barrier();
    auto visit_edge = [&](uint32_t e) __attribute__((always_inline)) {
      const int32_t row = edges.row[e], column = edges.column[e];
      if (row < 0 || row >= edges.rows || column < 0 || column >= edges.columns) {
        out_of_range = true;
      } else if (row != column || !single_loops) {
        visit(states[row], column, e);
      } else if (edges.loops == Loops::kKeep) {
        loop_ids[row] = e;
      }
    };
    const bool prefetching = edges.rows >= kFewestRowsToPrefetch;
    for_own_edges(team, edges.row, edges.count, prefetching, visit_edge, prefetch);
    team.barrier();
    if (!adds_loops || team.stopping()) return;
    for (int64_t node = nodes.begin; node < nodes.end; ++node) {
      visit(states[node], int32_t(node), loop_ids[node]);
    }
  };
  in_parallel(threads_to_sort(shared_edges), work, &stop);
  stop.check();
  if (out_of_range) throw std::invalid_argument("an edge names a node that is out of range");
}

// Fills one window of `order` and `rank`, and leaves each row's length at the end of its `offsets`.
void sort_window(Arrangement& a, Range rows, const uint32_t* lengths, const int32_t* sequence) {
  auto node_at = [&](int64_t i) { return sequence ? sequence[i] : int32_t(i); };
  auto key = [&](int32_t node) { return std::min<uint32_t>(lengths[node], kTileEntries); };
  int32_t starts[kTileEntries + 2] = {};
  for (int64_t i = rows.begin; i < rows.end; ++i) ++starts[key(node_at(i)) + 1];
  std::partial_sum(std::begin(starts), std::end(starts), starts);
  for (int64_t i = rows.begin; i < rows.end; ++i) {
    const int32_t node = node_at(i), row = int32_t(rows.begin + starts[key(node)]++);
    a.order[row] = node;
    a.rank[node] = row;
    a.offsets[row + 1] = lengths[node];
  }
}

void cut_tiles(Arrangement& a) {
  const int64_t rows = a.order.size();
  auto length_of = [&](int64_t row) { return a.offsets[row + 1] - a.offsets[row]; };
  for (int64_t row = 0, count; row < rows; row += count) {
    const int64_t length = length_of(row);
    count = 1;
    if (length > kTileEntries) {
      const int64_t parts = divide_up(length, kTileEntries);
      a.hubs.push_back({int32_t(row), int32_t(a.part_count), int32_t(parts)});
      for (int64_t p = 0; p < parts; ++p) {
        const Range part = piece(length, p, parts);
        a.tiles.push_back({a.offsets[row] + part.begin, int32_t(row), 1,
                           int32_t(part.end - part.begin), int32_t(a.part_count++)});
      }
      continue;
    }
    const int64_t most = kTileEntries / std::max<int64_t>(length, 1);
    while (count < most && row + count < rows && length_of(row + count) == length) ++count;
    a.tiles.push_back({a.offsets[row], int32_t(row), int32_t(count), int32_t(length), -1});
  }
}

}  // namespace

Arrangement arrange(const EdgeList& edges, const int32_t* sequence, Stop& stop) {
  const Scratch scratch(edges.rows * sizeof(uint32_t));
  uint32_t* const lengths = reinterpret_cast<uint32_t*>(scratch.data);
  for_each_entry(
      edges, lengths, stop, [](int64_t) { return 0u; },
      [](uint32_t& length, int32_t, uint32_t) { ++length; },
      [=](uint32_t far, uint32_t) __attribute__((always_inline)) {
        __builtin_prefetch(&element(lengths, edges.row[far], edges.rows));
      });
  return arrange_lengths(lengths, edges.rows, sequence, edges.threads);
}

Arrangement arrange_lengths(const uint32_t* lengths, int64_t rows, const int32_t* sequence,
                            int threads) {
  Arrangement a;
  a.order.resize(rows);
  a.rank = on_huge_pages<int32_t>(rows);
  a.offsets.resize(rows + 1);
  in_parallel(threads_for(rows, threads), [&](Team& team) {
    const Range windows = team.share(divide_up(rows, kWindow));
    for (int64_t w = windows.begin; w < windows.end; ++w) {
      sort_window(a, {w * kWindow, std::min(rows, (w + 1) * kWindow)}, lengths, sequence);
    }
  });
  std::partial_sum(a.offsets.begin(), a.offsets.end(), a.offsets.begin());
  cut_tiles(a);
  return a;
}

void fill_entries(const EdgeList& edges, const int32_t* rank, const int64_t* offsets,
                  int32_t* columns, int32_t* ids, Stop& stop) {
  struct Cursor {
    uint32_t next, end;
  };
  const Scratch scratch(edges.rows * sizeof(Cursor));
  Cursor* const cursors = reinterpret_cast<Cursor*>(scratch.data);
  for_each_entry(
      edges, cursors, stop,
      [=](int64_t node) {
        return Cursor{uint32_t(offsets[rank[node]]), uint32_t(offsets[rank[node] + 1])};
      },
      [=, square = edges.square](Cursor& cursor, int32_t column, uint32_t id) {
        const uint32_t place = cursor.next;
        if (place == cursor.end) return;
        cursor.next = place + 1;
        if (columns) columns[place] = square ? rank[column] : column;
        if (ids) ids[place] = int32_t(id);
      },
      [=](uint32_t far, uint32_t near) __attribute__((always_inline)) {
        __builtin_prefetch(&element(cursors, edges.row[far], edges.rows));
        const uint32_t place = element(cursors, edges.row[near], edges.rows).next;
        if (ids) __builtin_prefetch(ids + place);
        if (columns) __builtin_prefetch(columns + place);
        if (columns) __builtin_prefetch(&element(rank, edges.column[near], edges.rows));
      });
  if (!std::all_of(cursors, cursors + edges.rows, [](Cursor c) { return c.next == c.end; })) {
    throw std::invalid_argument("the edges changed while in use");
  }
  if (columns) std::fill_n(columns + offsets[edges.rows], kIndexSlack, 0);
  if (ids) std::fill_n(ids + offsets[edges.rows], kIndexSlack, 0);
}

bool is_symmetric(const EdgeList& edges, const double* weights, Stop& stop) {
  auto imbalance = [&](int64_t e) {
    const uint64_t a = uint32_t(edges.row[e]), b = uint32_t(edges.column[e]);
    const uint64_t there = mix64(a << 32 | b), back = mix64(b << 32 | a);
    if (!weights) return there - back;
    uint64_t bits;
    std::memcpy(&bits, weights + e, sizeof(bits));
    return mix64(there + mix64(bits)) - mix64(back + mix64(bits));
  };
  std::atomic<uint64_t> balance{0};
  auto work = [&](Team& team) {
    const Range mine = team.share(edges.count);
    for (int64_t e = mine.begin; e < mine.end && !team.stopping();) {
      uint64_t sum = 0;
      for (const int64_t end = std::min(mine.end, e + kEdgesBetweenLooks); e < end; ++e) {
        sum += imbalance(e);
      }
      balance += sum;
    }
  };
  in_parallel(threads_for(edges.count, edges.threads), work, &stop);
  return balance == 0;
}

}  // namespace fastppr
