// A Chain on a GPU: one launch to pack, one for each step and one to unpack (see passes.h).
//
// A block takes one tile and up to kChunk vectors of its rows. It stages the tile's indices in
// shared memory, applying the dropout mask once for all columns. Then each thread sums one vector
// of one segment of a row, so neighbouring threads read neighbouring bytes. Segments are added in
// order, and a hub's parts by a second launch. Their bounds depend on the row's length alone and
// there are no atomics, so the bits never vary.
#pragma once

#include "../passes.h"
#include "vector.cuh"

namespace fastppr {
namespace {

// Vectors of a row in one block: 512 bytes. More would stage indices less often and share more
// memory.
constexpr int kChunk = 32;
// Gathers that a thread has in flight, against the registers that they take.
constexpr int kFlight = 4;
// Most entries that one thread sums: fewer shorten a step's longest wait, and need more combining.
constexpr int kSegment = 32;
// Where rows are cut at all, their segments hold more than kSegment / 2 entries.
constexpr int kMostSegments = 2 * kTileEntries / kSegment;

template <class T>
__device__ Vector<T> read_input(const Chain& job, int64_t node, int64_t v) {
  const int64_t column = v * Vector<T>::kLanes;
  const T* from = static_cast<const T*>(job.input) + node * job.width + column;
  Vector<T> x{};
  for (int i = 0; i < Vector<T>::kLanes; ++i) {
    if (column + i < job.width) x[i] = from[i];
  }
  return x;
}

template <class T>
__global__ void pack_kernel(Chain job, Buffers<T> buffers, int64_t vectors) {
  for_each_item(job.matrix.columns * vectors, [&](int64_t at) {
    const int64_t row = at / vectors, v = at % vectors, node = job.matrix.node_of_column(row);
    pack_vector(runs_backwards(job), buffers, at, scale_of<T>(job.right, node),
                read_input<T>(job, node, v));
    if (v == 0 && job.step_count > 1) pack_scales(job, buffers, row, node);
  });
  const int64_t stride = vectors * Vector<T>::kLanes;
  for_each_item(stride, [&](int64_t column) { pack_zero_row(job, buffers, stride, column); });
}

// Entries [begin, end) of the staged tile, in order. `in` points at this thread's vector of row 0.
template <class T, bool Weighted>
__device__ Vector<T> sum_segment(const Vector<T>* __restrict__ in, int64_t vectors,
                                 const int32_t* columns, const T* weights, int begin, int end) {
  Vector<T> sum{};
  for (int e = begin; e < end; e += kFlight) {
    Vector<T> x[kFlight] = {};
    for (int i = 0; i < kFlight; ++i) {
      if (e + i < end) x[i] = in[columns[e + i] * vectors];
    }
    for (int i = 0; i < kFlight; ++i) {
      if (e + i < end) sum = Weighted ? multiply_add(weights[e + i], x[i], sum) : sum + x[i];
    }
  }
  return sum;
}

template <class T, bool Weighted>
__global__ void __launch_bounds__(kBlock)
    step_kernel(Matrix m, Pass<T> pass, Dropout dropout, int64_t vectors) {
  using V = Vector<T>;
  __shared__ int32_t columns[kTileEntries];
  __shared__ T weights[Weighted ? kTileEntries : 1];
  __shared__ V sums[kMostSegments * kChunk];
  const Mask mask(dropout, pass.mask_step);

  // Tiles vary fastest, so the blocks that run together gather from the same columns.
  for (int64_t task = blockIdx.x; task < m.tile_count * divide_up(vectors, kChunk);
       task += gridDim.x) {
    const Tile tile = m.tiles[task % m.tile_count];
    const int64_t first = task / m.tile_count * kChunk;
    const int width = int(least(vectors - first, kChunk));
    const int segments = tile.length > kSegment ? int(divide_up(tile.length, kSegment)) : 1;
    auto finish = [&](int r, int v, V sum) {
      const int64_t row = int64_t(tile.row) + r;
      if (tile.part < 0) {
        finish_row<1>(pass, row, row * vectors + first + v, &sum);
      } else {
        reinterpret_cast<V*>(pass.parts)[tile.part * vectors + first + v] = sum;
      }
    };

    for (int e = threadIdx.x; e < tile.rows * tile.length; e += kBlock) {
      const bool kept = !dropout.seed || mask.keeps(m.ids[tile.begin + e]);
      columns[e] = kept ? m.indices[tile.begin + e] : int32_t(m.columns);
      if (Weighted) weights[e] = pass.values[tile.begin + e];
    }
    __syncthreads();

    for (int item = threadIdx.x; item < tile.rows * segments * width; item += kBlock) {
      const int v = item % width, segment = item / width % segments, r = item / width / segments;
      const int start = r * tile.length;
      const V sum = sum_segment<T, Weighted>(
          reinterpret_cast<const V*>(pass.in) + first + v, vectors, columns, weights,
          start + tile.length * segment / segments, start + tile.length * (segment + 1) / segments);
      if (segments == 1) {
        finish(r, v, sum);
      } else {
        sums[item] = sum;
      }
    }
    __syncthreads();  // the next task's first barrier guards `sums`

    if (segments == 1) continue;
    for (int item = threadIdx.x; item < tile.rows * width; item += kBlock) {
      const int v = item % width, r = item / width;
      V sum{};
      for (int s = 0; s < segments; ++s) sum = sum + sums[(r * segments + s) * width + v];
      finish(r, v, sum);
    }
  }
}

template <class T>
__global__ void hub_kernel(Matrix m, Pass<T> pass, int64_t vectors) {
  for_each_item(m.hub_count * vectors, [&](int64_t i) {
    finish_hub<T, Vector<T>>(pass, m.hubs[i / vectors], vectors, i % vectors);
  });
}

template <class T>
__global__ void unpack_kernel(Chain job, Unpacking<T> unpacking, int64_t vectors) {
  for_each_item(job.matrix.rows * vectors, [&](int64_t i) {
    const int64_t node = i / vectors, v = i % vectors, column = v * Vector<T>::kLanes;
    const Vector<T> x =
        unpacking.vector(job.matrix.rank[node] * vectors + v, scale_of<T>(job.left, node),
                         unpacking.needs_input() ? read_input<T>(job, node, v) : Vector<T>{});
    T* to = static_cast<T*>(job.output) + node * job.width + column;
    for (int lane = 0; lane < Vector<T>::kLanes; ++lane) {
      if (column + lane < job.width) to[lane] = x[lane];
    }
  });
}

template <class T>
size_t lay_out(const Chain& job, Buffers<T>& buffers) {
  constexpr int kLanes = Vector<T>::kLanes;
  return carve(job, divide_up(job.width, kLanes) * kLanes, job.workspace, buffers);
}

template <class T>
size_t workspace(const Chain& job) {
  Buffers<T> unused;
  return lay_out(job, unused);
}

template <class T>
void chain(const Chain& job) {
  const Matrix& m = job.matrix;
  const int64_t vectors = divide_up(job.width, Vector<T>::kLanes);
  Buffers<T> buffers;
  lay_out(job, buffers);
  launch(pack_kernel<T>, job.context, grid_for(m.columns * vectors), kBlock, job, buffers, vectors);
  const auto step = job.values ? step_kernel<T, true> : step_kernel<T, false>;
  const unsigned tasks = grid_of(m.tile_count * divide_up(vectors, kChunk));
  for (int64_t k = 0; k < job.step_count; ++k) {
    const Pass<T> pass = plan_pass(job, buffers, k);
    launch(step, job.context, tasks, kBlock, m, pass, job.dropout, vectors);
    if (m.hub_count == 0) continue;
    launch(hub_kernel<T>, job.context, grid_for(m.hub_count * vectors), kBlock, m, pass, vectors);
  }
  launch(unpack_kernel<T>, job.context, grid_for(m.rows * vectors), kBlock, job,
         Unpacking<T>(job, buffers), vectors);
}

}  // namespace
}  // namespace fastppr
