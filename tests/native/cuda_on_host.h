// Stands in for csrc/cuda/runtime.cuh and runs CUDA kernels on the host, one block at a time.
//
// A block's threads are fibers that yield at each barrier. This finds faults of indexing and
// arithmetic, and barriers that not all threads reach. It does not find races. Grids are cut to a
// few blocks, so that the kernels' loops over their work are exercised too.
#pragma once

#include <ucontext.h>

#include <algorithm>
#include <functional>
#include <mutex>
#include <stdexcept>
#include <vector>

#include "jobs.h"

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)

namespace fastppr {
namespace {

struct Index {
  unsigned x;
} threadIdx, blockIdx, gridDim;

struct Fiber {
  ucontext_t context;
  std::vector<char> stack = std::vector<char>(64 << 10);
  bool done;
};

std::mutex one_kernel_at_a_time;
std::function<void()> kernel_body;
ucontext_t scheduler;
Fiber* running = nullptr;

void __syncthreads() {
  if (!running) throw std::logic_error("a thread reached a barrier that thread 0 did not");
  swapcontext(&running->context, &scheduler);
}

void resume(Fiber& fiber, unsigned thread) {
  threadIdx.x = thread;
  running = &fiber;
  swapcontext(&scheduler, &fiber.context);
  running = nullptr;
}

void start(Fiber& fiber, unsigned thread) {
  getcontext(&fiber.context);
  fiber.context.uc_stack = {};
  fiber.context.uc_stack.ss_sp = fiber.stack.data();
  fiber.context.uc_stack.ss_size = fiber.stack.size();
  fiber.context.uc_link = &scheduler;
  fiber.done = false;
  void (*entry)() = [] {
    kernel_body();
    running->done = true;
  };
  makecontext(&fiber.context, entry, 0);
  fiber.context.uc_stack = {};  // or ASan clears the stack's shadow at every switch
  resume(fiber, thread);
}

void run_block(unsigned threads) {
  static std::vector<Fiber> fibers(1024);
  start(fibers[0], 0);
  if (fibers[0].done) {  // no barriers, so no need for fibers
    for (threadIdx.x = 1; threadIdx.x < threads; ++threadIdx.x) kernel_body();
    return;
  }
  for (unsigned t = 1; t < threads; ++t) start(fibers[t], t);
  // Alternating the direction exposes a missing barrier whichever thread should have come first.
  for (bool down = true;; down = !down) {
    const unsigned done =
        std::count_if(fibers.begin(), fibers.begin() + threads, [](Fiber& f) { return f.done; });
    if (done == threads) return;
    if (done > 0) throw std::logic_error("some threads left while others wait at a barrier");
    for (unsigned i = 0; i < threads; ++i) {
      const unsigned t = down ? threads - 1 - i : i;
      resume(fibers[t], t);
    }
  }
}

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), const Context&, unsigned blocks, unsigned threads,
            const Arguments&... arguments) {
  if (blocks == 0) throw std::logic_error("CUDA refuses an empty grid");
  const std::lock_guard<std::mutex> lock(one_kernel_at_a_time);
  kernel_body = [&] { kernel(arguments...); };
  gridDim.x = std::min(blocks, 3u);
  for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) run_block(threads);
}

}  // namespace
}  // namespace fastppr
