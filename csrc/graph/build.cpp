#include "build.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <stdexcept>

#include "../cpu/memory.h"
#include "../cpu/threads.h"
#include "../mask.h"

namespace fastppr {
namespace {

// Rows are sorted by length inside windows of this many. Larger windows make longer tiles; smaller
// ones keep more of the sequence's locality.
constexpr int64_t kWindow = 4096;
constexpr int64_t kEdgesBetweenLooks = 1 << 20;  // at whether to stop

// Counters of fewer rows stay in cache. Otherwise they are fetched this many edges ahead.
constexpr int64_t kFewestRowsToPrefetch = 32768, kAhead = 24;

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

// Calls visit(row, column, id) for each entry, in the order that its row sums it.
// prefetch(e) comes first, for each edge that has 2 · kAhead more after it. It must be inlined by
// force, or GCC drops it as a call without effect.
template <class Visit, class Prefetch>
void for_each_entry(const EdgeList edges, Stop& stop, Visit visit, Prefetch prefetch) {
  const int64_t last_prefetch = edges.rows < kFewestRowsToPrefetch ? 0 : edges.count - 2 * kAhead;
  const bool single_loops = edges.loops == Loops::kKeep || edges.loops == Loops::kReplace;
  std::vector<uint32_t> loop_ids(edges.loops == Loops::kNone ? 0 : edges.rows);
  std::iota(loop_ids.begin(), loop_ids.end(), uint32_t(edges.count));
  for (int64_t e = 0; e < edges.count; ++e) {
    if (e % kEdgesBetweenLooks == 0) stop.check();
    if (e < last_prefetch) prefetch(e);
    const int32_t row = edges.row[e], column = edges.column[e];
    if (row < 0 || row >= edges.rows || column < 0 || column >= edges.columns) {
      throw std::invalid_argument("an edge names a node that is out of range");
    }
    if (row != column || !single_loops) {
      visit(row, column, uint32_t(e));
    } else if (edges.loops == Loops::kKeep) {
      loop_ids[row] = uint32_t(e);
    }
  }
  for (size_t node = 0; node < loop_ids.size(); ++node) {
    visit(int32_t(node), int32_t(node), loop_ids[node]);
  }
}

std::vector<int32_t> sort_windows(const uint32_t* lengths, int64_t rows, const int32_t* sequence) {
  std::vector<int32_t> order(rows);
  auto node_at = [&](int64_t i) { return sequence ? sequence[i] : int32_t(i); };
  auto key = [&](int32_t node) { return std::min<uint32_t>(lengths[node], kTileEntries); };
  for (int64_t begin = 0; begin < rows; begin += kWindow) {
    const int64_t end = std::min(rows, begin + kWindow);
    int32_t starts[kTileEntries + 2] = {};
    for (int64_t i = begin; i < end; ++i) ++starts[key(node_at(i)) + 1];
    std::partial_sum(std::begin(starts), std::end(starts), starts);
    for (int64_t i = begin; i < end; ++i) order[begin + starts[key(node_at(i))]++] = node_at(i);
  }
  return order;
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
  auto lengths = on_huge_pages<uint32_t>(edges.rows);
  for_each_entry(
      edges, stop, [&](int32_t row, int32_t, uint32_t) { ++lengths[row]; },
      [&](int64_t e) __attribute__((always_inline)) {
        __builtin_prefetch(&element(lengths.data(), edges.row[e + 2 * kAhead], edges.rows));
      });
  return arrange_lengths(lengths.data(), edges.rows, sequence);
}

Arrangement arrange_lengths(const uint32_t* lengths, int64_t rows, const int32_t* sequence) {
  Arrangement a;
  a.order = sort_windows(lengths, rows, sequence);
  a.rank = on_huge_pages<int32_t>(rows);
  a.offsets.resize(rows + 1);
  for (int64_t row = 0; row < rows; ++row) {
    a.rank[a.order[row]] = int32_t(row);
    a.offsets[row + 1] = a.offsets[row] + lengths[a.order[row]];
  }
  cut_tiles(a);
  return a;
}

void fill_entries(const EdgeList& edges, const int32_t* rank, const int64_t* offsets, bool ids,
                  int32_t* output, Stop& stop) {
  struct Cursor {
    uint32_t next, end;
  };
  auto cursors = on_huge_pages<Cursor>(edges.rows);
  for (int64_t node = 0; node < edges.rows; ++node) {
    cursors[node] = {uint32_t(offsets[rank[node]]), uint32_t(offsets[rank[node] + 1])};
  }
  int64_t written = 0;
  for_each_entry(
      edges, stop,
      [&](int32_t row, int32_t column, uint32_t id) {
        Cursor& cursor = cursors[row];
        if (cursor.next == cursor.end) return;
        output[cursor.next++] = ids ? int32_t(id) : edges.square ? rank[column] : column;
        ++written;
      },
      [&](int64_t e) __attribute__((always_inline)) {
        __builtin_prefetch(&element(cursors.data(), edges.row[e + 2 * kAhead], edges.rows));
        __builtin_prefetch(output +
                           element(cursors.data(), edges.row[e + kAhead], edges.rows).next);
        if (!ids) __builtin_prefetch(&element(rank, edges.column[e + kAhead], edges.rows));
      });
  if (written != offsets[edges.rows]) throw std::invalid_argument("the edges changed while in use");
  std::fill_n(output + written, kIndexSlack, 0);
}

bool is_symmetric(const EdgeList& edges, const double* weights, Stop& stop) {
  uint64_t balance = 0;
  for (int64_t e = 0; e < edges.count; ++e) {
    if (e % kEdgesBetweenLooks == 0) stop.check();
    const uint64_t a = uint32_t(edges.row[e]), b = uint32_t(edges.column[e]);
    uint64_t salt = 0;
    if (weights) {
      std::memcpy(&salt, weights + e, sizeof(salt));
      salt = mix64(salt);
    }
    balance += mix64(mix64(a << 32 | b) + salt) - mix64(mix64(b << 32 | a) + salt);
  }
  return balance == 0;
}

bool same_ids(const int32_t* narrow, const int64_t* wide, int64_t count, int threads) {
  constexpr int64_t kBlock = 4096;  // between looks at whether a difference was found
  std::atomic<bool> same{true};
  in_parallel(threads_for(count / 4, threads), [&](Team& team) {
    const Range mine = team.share(count);
    for (int64_t begin = mine.begin; begin < mine.end && same; begin += kBlock) {
      int64_t difference = 0;
      for (int64_t i = begin, end = std::min(mine.end, begin + kBlock); i < end; ++i) {
        difference |= wide[i] ^ uint32_t(narrow[i]);
      }
      if (difference) same = false;
    }
  });
  return same;
}

}  // namespace fastppr
