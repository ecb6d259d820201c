// The CUDA backend. Every job is queued on the caller's stream; none waits or allocates.
#include "chain.cuh"
#include "control.h"

namespace fastppr {
namespace {

// Threads that share one dot product: together they read a 32-byte sector of each row at a time.
constexpr int kDotThreads = 8;

// A block takes a tile, kBlock / kDotThreads entries at a time.
template <class T>
__global__ void __launch_bounds__(kBlock) edge_dots_kernel(EdgeDots job) {
  __shared__ T sums[kBlock];
  const Matrix& m = job.matrix;
  const Mask mask(job.dropout, job.step);
  const T gain = T(job.a * job.dropout.gain());
  const int slot = threadIdx.x / kDotThreads, lane = threadIdx.x % kDotThreads;
  for (int64_t t = blockIdx.x; t < m.tile_count; t += gridDim.x) {
    const Tile tile = m.tiles[t];
    const int entries = tile.rows * tile.length;
    for (int first = 0; first < entries; first += kBlock / kDotThreads) {
      const int e = first + slot;
      T sum = 0;
      if (e < entries) {
        const int64_t row = m.order[tile.row + e / tile.length];
        const int64_t column = m.node_of_column(m.indices[tile.begin + e]);
        const T* x = static_cast<const T*>(job.by_row) + row * job.width;
        const T* y = static_cast<const T*>(job.by_column) + column * job.width;
        for (int64_t c = lane; c < job.width; c += kDotThreads) sum = std::fma(x[c], y[c], sum);
      }
      sums[threadIdx.x] = sum;
      __syncthreads();
      if (e < entries && lane == 0) {
        for (int i = 1; i < kDotThreads; ++i) sum += sums[threadIdx.x + i];
        const uint32_t id = m.ids[tile.begin + e];
        static_cast<T*>(job.output)[id] = gain * T(mask.keeps(id)) * sum;
      }
      __syncthreads();
    }
  }
}

template <class T>
__global__ void permute_kernel(Permute job) {
  for_each_item(job.matrix.entries, [&](int64_t e) {
    static_cast<T*>(job.output)[e] = static_cast<const T*>(job.values)[job.matrix.ids[e]];
  });
}

template <class T>
__global__ void drop_kernel(Drop job) {
  const T gain = T(job.dropout.gain());
  for_each_item(job.size, [&](int64_t i) {
    const T open = job.gate ? static_cast<const T*>(job.gate)[i] : T(1);
    static_cast<T*>(job.output)[i] = after_dropout(Mask(job.dropout, i >> 32), uint32_t(i),
                                                   static_cast<const T*>(job.input)[i], open, gain);
  });
}

__global__ void compare_kernel(Compare job) {
  uint64_t difference = 0;
  for_each_item(job.count, [&](int64_t i) { difference |= difference_at(job, i); });
  if (difference) *job.differs = 1;
}

void compare(const Compare& job) {
  constexpr int kMostBlocks = 2048;  // enough to fill a GPU; any warp may have to write to the host
  Queue(job.context)
      .launch(compare_kernel, grid_of(divide_up(job.count, kBlock), kMostBlocks), job);
}

template <class T>
void edge_dots(const EdgeDots& job) {
  Queue(job.context).launch(edge_dots_kernel<T>, grid_of(job.matrix.tile_count), job);
}

template <class T>
void permute(const Permute& job) {
  Queue(job.context).launch(permute_kernel<T>, grid_for(job.matrix.entries), job);
}

template <class T>
void drop(const Drop& job) {
  Queue(job.context).launch(drop_kernel<T>, grid_for(job.size), job);
}

}  // namespace

namespace cuda {
extern const Backend backend{"cuda",
                             FASTPPR_BY_PRECISION(workspace),
                             FASTPPR_BY_PRECISION(chain),
                             FASTPPR_BY_PRECISION(edge_dots),
                             FASTPPR_BY_PRECISION(permute),
                             FASTPPR_BY_PRECISION(drop),
                             compare};

std::vector<std::string> survey_devices() { return survey_devices_for(drop_kernel<float>); }
}  // namespace cuda

}  // namespace fastppr
