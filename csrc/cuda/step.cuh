// One step of a Chain: Σ w · y[column] for every row, and then `finish_row` (see passes.h).
//
// schedule.h says how the work is split. Neighbouring threads take neighbouring vectors of a row,
// so their gathers coalesce at any width. A warp works alone, with no barrier and no shared memory:
// the time goes into waiting for gathers, and that leaves the whole L1 cache to them.
#pragma once

#include "hubs.cuh"
#include "operands.cuh"

namespace fastppr {
namespace {

template <class S>
struct StepArguments {
  using T = Number<S>;
  Chain job;
  Pass<T> pass{};
  Unpacking<T> unpacking;  // applied by the last step, which saves a launch
  HubScratch hubs;
  Launch launch;
  uint32_t vectors, row_bytes;                // of a row; with both, one instruction finds a row
  uint32_t first_group = 0, first_chunk = 0;  // of this grid, if the step is too large for one

  StepArguments(const Chain& job, const Buffers<T>& buffers, const HubScratch& hubs,
                const Launch& launch, uint32_t vectors)
      : job(job),
        unpacking(job, buffers),
        hubs(hubs),
        launch(launch),
        vectors(vectors),
        row_bytes(vectors * sizeof(S)),
        reciprocal_(divide_up(1 << kFractionBits, launch.chunk)) {}

  // The row within its tile of the sum with this number: number / chunk, without a division.
  __device__ int row_of(int number) const { return number * reciprocal_ >> kFractionBits; }

 private:
  static constexpr int kFractionBits = 20;
  static_assert(kTileEntries * kMostChunk * kMostChunk < 1 << kFractionBits, "row_of is exact");
  uint32_t reciprocal_;
};

// `first_row` points at this thread's vector of row 0.
template <class S>
__device__ S gather(const S* first_row, uint32_t row_bytes, uint32_t row) {
  const char* bytes = reinterpret_cast<const char*>(first_row) + uint64_t(row) * row_bytes;
  return *reinterpret_cast<const S*>(bytes);
}

// Adds `count` entries from `begin` on, in order.
template <class S, bool Weighted, bool Dropped, int Flight>
__device__ Wide<S> sum_leaf(const StepArguments<S>& step, const Mask& mask, uint32_t v,
                            uint32_t begin, int count) {
  static_assert(Flight <= kIndexSlack, "a flight reads indices and ids past the end of its leaf");
  const Matrix& m = step.job.matrix;
  const S* first_row = reinterpret_cast<const S*>(step.pass.in) + v;
  Wide<S> sum{};
  S x[Flight];
  Number<S> weights[Flight];
  auto issue_flight = [&] {
    uint32_t columns[Flight];
    for (int i = 0; i < Flight; ++i) columns[i] = (m.indices + begin)[i];
    for (int i = 0; i < Flight; ++i) {
      const bool kept = (i < count) & (!Dropped || mask.keeps((m.ids + begin)[i]));
      x[i] = kept ? gather(first_row, step.row_bytes, columns[i]) : S{};
      if constexpr (Weighted) weights[i] = kept ? (step.pass.values + begin)[i] : 0;
    }
  };
  auto add_flight = [&] {
    for (int i = 0; i < Flight; ++i) {
      const Wide<S> y = widened<Wide<S>>(x[i]);
      sum = Weighted ? multiply_add(weights[i], y, sum) : sum + y;
    }
  };

  // A branch stands between a flight and its additions. Without one, the compiler saves registers
  // by adding the first gathers before it issues the last, and the thread waits twice.
  issue_flight();
#pragma unroll 1
  while ((count -= Flight) > 0) {
    begin += Flight;
    add_flight();
    issue_flight();
  }
  add_flight();
  return sum;
}

template <class T>
__device__ bool is_last(const Pass<T>& pass) {
  return pass.ending == Ending::kLast || pass.ending == Ending::kLastAdjoint;
}

// Asks early for what `finish_sum` reads, so that it arrives together with the gathers.
template <class S>
__device__ void prefetch_ending(const StepArguments<S>& step, int64_t row, uint32_t v) {
  if (!step.launch.prefetch || is_last(step.pass)) return;
  const int64_t at = row * step.vectors + v;
  if (step.pass.ending == Ending::kAdjoint) {
    prefetch(reinterpret_cast<const Wide<S>*>(step.pass.sums) + at);
  } else {
    prefetch(reinterpret_cast<const S*>(step.pass.base) + at);
  }
  prefetch(step.pass.middle + row);
}

template <class S>
__device__ void finish_sum(const StepArguments<S>& step, int part, int64_t row, uint32_t v,
                           Wide<S> sum) {
  const auto& pass = step.pass;
  Wide<S>* parts = reinterpret_cast<Wide<S>*>(pass.parts);
  if (part >= 0 && !complete_hub(step.hubs, parts, step.vectors, part, v, sum)) return;
  const int64_t at = row * step.vectors + v;
  finish_row<1, Number<S>, Wide<S>, S>(pass, row, at, &sum);
  if (!is_last(pass)) return;
  const Chain& job = step.job;
  const int64_t node = job.matrix.order[row];
  const Wide<S> input = step.unpacking.needs_input() ? read_input<S>(job, node, v) : Wide<S>{};
  const Number<S> left = scale_of<Number<S>>(job.left, node);
  write_output<S>(job, node, v, step.unpacking.vector(at, left, input));
}

// The threads of a sum take its leaves in turn. After each round all of them add those, in order.
template <class S, bool Weighted, bool Dropped, int Flight>
__device__ void run_task(const StepArguments<S>& step, const Mask& mask, const Tile tile, int shift,
                         int task, uint32_t first_vector) {
  const unsigned lane = threadIdx.x % kWarp;
  const int sums = kWarp >> shift, mine = lane & (sums - 1), turn = (lane << shift) / kWarp;
  const int number = task * sums + mine, row = step.row_of(number);
  const uint32_t v = first_vector + (number - row * step.launch.chunk);
  const bool busy = row < tile.rows && v < step.vectors;
  const int length = tile.length;
  const uint32_t begin = uint32_t(tile.begin) + row * length;
  if (step.launch.early && busy) {
    prefetch(step.job.matrix.indices + begin + least(turn * kLeaf, length));
  }
  wait_for_previous();  // all before this reads only the matrix and the seed
  if (busy && turn == 0) prefetch_ending(step, int64_t(tile.row) + row, v);

  Wide<S> total{};
#pragma unroll 1
  for (int done = 0; done < length; done += kLeaf << shift) {
    const int start = done + turn * kLeaf, count = least(kLeaf, length - start);
    Wide<S> leaf{};
    if (busy && count > 0) {
      leaf = sum_leaf<S, Weighted, Dropped, Flight>(step, mask, v, begin + start, count);
    }
    if (shift == 0) {
      total = total + leaf;
      continue;
    }
    const int leaves = least(1u << shift, leaves_in(length - done));
#pragma unroll 2
    for (int i = 0; i < leaves; ++i) total = total + from_lane(leaf, i * sums + mine);
  }
  if (busy && turn == 0) finish_sum(step, tile.part, int64_t(tile.row) + row, v, total);
}

// The sum of `x` over the warp's threads up to this one.
__device__ inline int running_total(int x) {
  const int lane = threadIdx.x % kWarp;
  for (int back = 1; back < kWarp; back *= 2) {
    const int earlier = from_lane(x, lane - back);
    if (lane >= back) x += earlier;
  }
  return x;
}

// Blocks that share a multiprocessor's registers: the most that leave float32 with no spill.
template <class S>
constexpr int resident_blocks(bool weighted, bool dropped, int flight) {
  int blocks = flight == 4 ? (weighted ? 9 : 10) : weighted ? 6 : dropped ? 7 : 8;
  if (std::is_same_v<S, Halves>)
    blocks = flight == 4 ? 7 : weighted ? 5 : 6;  // sums are twice as wide
  return std::min(blocks, kMostResidentThreads / kBlock);
}

// The grid is (blocks of a group, groups, chunks). So the blocks that run together take rows that
// lie close together, and gather from the same columns.
template <class S, bool Weighted, bool Dropped, int Flight>
__global__ void __launch_bounds__(kBlock, resident_blocks<S>(Weighted, Dropped, Flight))
    step_kernel(const StepArguments<S> step) {
  constexpr int kShiftBits = 3;  // a task's start and its shift share a register
  const Matrix& m = step.job.matrix;
  let_next_start();
  const Mask mask(Dropped ? step.job.dropout : Dropout{}, step.pass.mask_step);
  const int lane = threadIdx.x % kWarp;
  const int warp = (blockIdx.x * kBlock + threadIdx.x) / kWarp, warps = gridDim.x * kBlock / kWarp;
  const uint32_t first_tile = (step.first_group + blockIdx.y) * kGroup;
  const uint32_t first_vector = (step.first_chunk + blockIdx.z) * step.launch.chunk;

  // Each thread cuts one tile of the group, and learns which of the group's tasks belong to it.
  Cut cut;
  if (first_tile + lane < uint32_t(m.tile_count)) {
    cut = Cut(m.tiles[first_tile + lane].rows, m.tiles[first_tile + lane].length, step.launch);
  }
  const int end = running_total(cut.tasks);
  const int start_and_shift = (end - cut.tasks) << kShiftBits | cut.shift;

  for (int task = warp, passed; (passed = lanes_with(end <= task)) < kGroup; task += warps) {
    const int found = from_lane(start_and_shift, passed);
    const int start = found >> kShiftBits, shift = found & ((1 << kShiftBits) - 1);
    run_task<S, Weighted, Dropped, Flight>(step, mask, m.tiles[first_tile + passed], shift,
                                           task - start, first_vector);
  }
}

}  // namespace
}  // namespace fastppr
