// The prepared form of a sparse matrix, which the CPU and CUDA kernels both read.
//
// It is CSR whose rows have been renumbered so that neighbours lie close together and rows of equal
// length are adjacent. A run of such rows is a tile: its loops have one trip count, which a CPU
// predicts and a GPU's threads share. Entries keep the caller's order inside each row, so no
// renumbering changes a sum.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define FASTPPR_INLINE __host__ __device__ __forceinline__
#elif defined(FASTPPR_EMULATE)
#define FASTPPR_INLINE inline  // The sanitizers take minutes to compile what is inlined by force.
#else
#define FASTPPR_INLINE inline __attribute__((always_inline))
#endif

namespace fastppr {

// Most entries in a tile. Longer rows (hubs) are cut into parts, which are added in float64.
// Smaller tiles balance better and round less; larger ones need fewer partial sums.
constexpr int kTileEntries = 512;
// Valid indices after the end of `Matrix::indices`, so that prefetching needs no bounds check.
constexpr int kIndexSlack = 128;

FASTPPR_INLINE int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

struct Tile {
  int64_t begin;   // first entry
  int32_t row;     // first row
  int32_t rows;    // 1 for a part of a hub
  int32_t length;  // entries in each row
  int32_t part;    // where a part of a hub leaves its sum; -1 for whole rows
};

struct Hub {
  int32_t row, first_part, parts;
};

// All pointers are on the device that runs the kernel. A "node" is a row in the caller's numbering.
struct Matrix {
  int64_t rows, columns, entries, tile_count, hub_count, part_count;
  bool square;             // columns are numbered like rows; otherwise as the caller has them
  const Tile* tiles;       // [tile_count], in order of `begin`
  const Hub* hubs;         // [hub_count]
  const int32_t* order;    // [rows] the node in each row
  const int32_t* rank;     // [rows] the row of each node
  const int32_t* indices;  // [entries + kIndexSlack] the column of each entry
  const uint32_t* ids;     // [entries + kIndexSlack] the edge id of each entry; may be null

  FASTPPR_INLINE int64_t node_of_column(int64_t column) const {
    return square ? order[column] : column;
  }
};

}  // namespace fastppr
