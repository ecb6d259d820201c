// Finds a sequence of the nodes in which neighbours lie close together, so that gathers hit in
// cache.
#pragma once

#include <cstdint>
#include <vector>

#include "../stop.h"

namespace fastppr {

struct Adjacency {
  int64_t rows;
  const int64_t* offsets;  // [rows + 1]
  const int32_t* indices;  // numbered like the rows
};

// A permutation of the rows, or nothing if their present order is about as good.
std::vector<int32_t> local_sequence(const Adjacency& graph, Stop& stop);

}  // namespace fastppr
