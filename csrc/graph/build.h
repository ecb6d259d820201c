// Turns an edge list into a Matrix (see matrix.h) by counting sort, on the host.
#pragma once

#include <vector>

#include "../matrix.h"
#include "../stop.h"

namespace fastppr {

enum class Loops {
  kNone,    // the edges as they are
  kKeep,    // one loop on each node: the last one given, or else a new one
  kAdd,     // a new loop on each node, beside any given
  kReplace  // a new loop on each node, in place of any given
};

// Edge e has id e, and the new loop on node i has id count + i.
struct EdgeList {
  const int32_t *row, *column;  // [count]
  int64_t count, rows, columns;
  bool square;
  Loops loops;
  int threads;  // that may work on them
};

struct Arrangement {
  std::vector<int32_t> order, rank;
  std::vector<int64_t> offsets;  // [rows + 1] the first entry of each row
  std::vector<Tile> tiles;
  std::vector<Hub> hubs;
  int64_t part_count = 0;
};

// Numbers the rows and cuts them into tiles. Rows stay near their place in `sequence`, a
// permutation of the nodes; null stands for the caller's order. Throws on an id out of range.
Arrangement arrange(const EdgeList& edges, const int32_t* sequence, Stop& stop);

// The same from the `lengths` [rows] of the nodes' rows, for edges that lie on a GPU.
Arrangement arrange_lengths(const uint32_t* lengths, int64_t rows, const int32_t* sequence,
                            int threads);

// Writes each entry's column and id to arrays [entries + kIndexSlack], of which one may be null.
void fill_entries(const EdgeList& edges, const int32_t* rank, const int64_t* offsets,
                  int32_t* columns, int32_t* ids, Stop& stop);

// Whether reversing all edges gives the same multiset, weights (which may be null) included.
// It compares 64-bit hashes, so it errs with a probability of 2⁻⁶⁴.
bool is_symmetric(const EdgeList& edges, const double* weights, Stop& stop);

}  // namespace fastppr
