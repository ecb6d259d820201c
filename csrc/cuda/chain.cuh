// A Chain on a GPU: one launch to pack, and one for each step. The last step also unpacks.
//
// Where the GPU can, each step starts while the one before it ends, finds its tasks, and only then
// waits. Packing never starts early, so the matrix and the seed are complete before any step
// starts.
#pragma once

#include "step.cuh"

namespace fastppr {
namespace {

template <class S>
struct Workspace {
  int64_t vectors;  // in a row
  Buffers<Number<S>> buffers;
  HubScratch hubs;
  size_t bytes;

  // With no memory in the job yet, only `bytes` means anything.
  explicit Workspace(const Chain& job) : vectors(divide_up(job.width, S::kLanes)) {
    if (vectors * sizeof(S) > UINT32_MAX) {
      throw std::invalid_argument("on a GPU, one row of the input must take less than 4 GiB");
    }
    const size_t parts = job.matrix.part_count;
    const size_t table = carve(job, vectors * S::kLanes, job.workspace, buffers);
    const size_t counters = table + parts * sizeof(Hub);
    bytes = counters + parts * vectors * sizeof(unsigned);
    const uintptr_t start = reinterpret_cast<uintptr_t>(job.workspace);
    hubs = {reinterpret_cast<Hub*>(start + table), reinterpret_cast<unsigned*>(start + counters)};
  }
};

template <class S>
struct PackArguments {
  Chain job;
  Workspace<S> work;
};

template <class S>
__global__ void pack_kernel(const PackArguments<S> pack) {
  const Chain& job = pack.job;
  const Workspace<S>& work = pack.work;
  let_next_start();
  for_each_item(job.matrix.columns * work.vectors, [&](int64_t at) {
    const int64_t row = at / work.vectors, v = at % work.vectors;
    const int64_t node = job.matrix.node_of_column(row);
    const Wide<S> x = read_input<S>(job, node, v);
    const Number<S> right = scale_of<Number<S>>(job.right, node);
    pack_vector<Number<S>, Wide<S>, S>(runs_backwards(job), work.buffers, at, right, x);
    if (v == 0 && job.step_count > 1) pack_scales(job, work.buffers, row, node);
  });
  prepare_hubs(job.matrix, work.hubs, work.vectors);
}

template <class S, int Flight>
auto step_kernel_for(const Chain& job) {
  if constexpr (!std::is_same_v<S, Halves>) {
    if (job.dropout.seed) {
      return job.values ? step_kernel<S, true, true, Flight> : step_kernel<S, false, true, Flight>;
    }
  }
  return job.values ? step_kernel<S, true, false, Flight> : step_kernel<S, false, false, Flight>;
}

template <class S>
void queue_chain(const Chain& job) {
  const Matrix& m = job.matrix;
  const Workspace<S> work(job);
  const Queue queue(job.context);
  const Launch settings = choose_launch(m, work.vectors, queue.describe_gpu(pack_kernel<S>));
  const auto kernel =
      settings.flight == 4 ? step_kernel_for<S, 4>(job) : step_kernel_for<S, 8>(job);
  const uint32_t groups = divide_up(m.tile_count, kGroup);
  const uint32_t chunks = divide_up(work.vectors, settings.chunk);
  StepArguments<S> step(job, work.buffers, work.hubs, settings, work.vectors);

  queue.launch(pack_kernel<S>, grid_for(m.columns * work.vectors), {job, work});
  for (int64_t k = 0; k < job.step_count; ++k) {
    step.pass = plan_pass(job, work.buffers, k);
    for (step.first_chunk = 0; step.first_chunk < chunks; step.first_chunk += kGridSide) {
      for (step.first_group = 0; step.first_group < groups; step.first_group += kGridSide) {
        const dim3 grid(settings.blocks, least(groups - step.first_group, kGridSide),
                        least(chunks - step.first_chunk, kGridSide));
        queue.launch(kernel, grid, step, settings.early);
      }
    }
  }
}

template <class T>
size_t workspace(const Chain& job) {
  return job.format != Format::kBfloat16 ? Workspace<Vector<T>>(job).bytes
                                         : Workspace<Halves>(job).bytes;
}

template <class T>
void chain(const Chain& job) {
  job.format != Format::kBfloat16 ? queue_chain<Vector<T>>(job) : queue_chain<Halves>(job);
}

}  // namespace
}  // namespace fastppr
