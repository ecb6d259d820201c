// Stands in for the CUDA runtime and for csrc/cuda/instructions.cuh, and runs CUDA kernels on the
// host, one block at a time.
//
// Each warp runs as far ahead of the others as the kernel allows, and the order of blocks, warps
// and threads changes from launch to launch (see emulation.h). So a race shows as results whose
// bits differ. A barrier or a shuffle that some threads miss raises an error. What this cannot show
// is a write that a real GPU makes visible late.
//
// After an early launch, ASan forbids a block its workspace until all its threads have waited or
// ended.
//
// The emulated GPU is tiny, so that the kernels' loops over their work are exercised too.
#pragma once

#include <sanitizer/asan_interface.h>
#include <string.h>

#include <algorithm>
#include <mutex>
#include <numeric>
#include <random>
#include <stdexcept>
#include <string>

#include "emulation.h"
#include "fibers.h"
#include "jobs.h"

#define CUDART_VERSION 13000
#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(...)
#define __syncthreads() block_barrier(__LINE__)

namespace fastppr {
namespace {

constexpr uint32_t kGridSide = 3;
constexpr int kMostResidentThreads = 1024;
constexpr unsigned kLanesInWarp = 32;

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
} threadIdx, blockIdx, gridDim;

enum class State { kReady, kInWarpCall, kAtBarrier, kGaveWay, kAwaitsPrevious, kDone };

struct Thread {
  Fiber fiber;
  State state;
  char offered[32];  // to the other threads of its warp
};

std::vector<Thread> threads_of_block;
char exchanged[kLanesInWarp][sizeof(Thread::offered)];

void wait_in(State state) {
  threads_of_block[threadIdx.x].state = state;
  Fiber::pause();
}

void block_barrier(int line) {
  if (line != emulation.removed_barrier) wait_in(State::kAtBarrier);
}

// What the kernel before this one may still be writing.
struct Unfinished {
  const char *begin = nullptr, *end = nullptr;
};

bool previous_runs = false;

void let_next_start() {}

void wait_for_previous() {
  if (previous_runs) wait_in(State::kAwaitsPrevious);
}

// Afterwards `exchanged` holds the `x` of each thread of the warp.
template <class T>
void exchange(T x) {
  static_assert(sizeof(T) <= sizeof(Thread::offered));
  memcpy(threads_of_block[threadIdx.x].offered, &x, sizeof(T));
  wait_in(State::kInWarpCall);
}

template <class T>
T from_lane(T x, int lane) {
  exchange(x);
  memcpy(&x, exchanged[unsigned(lane) % kLanesInWarp], sizeof(T));
  return x;
}

int lanes_with(bool condition) {
  exchange(condition);
  int count = 0;
  for (const char* offered : exchanged) count += offered[0];
  return count;
}

// It reads, so that ASan checks the address.
void prefetch(const void* address) { (void)*static_cast<const volatile char*>(address); }

bool arrives_last(unsigned* counter, unsigned expected) {
  const unsigned earlier = *counter;
  *counter = earlier >= expected - 1 ? 0 : earlier + 1;
  if (earlier != expected - 1) wait_in(State::kGaveWay);  // so the last one reads at once
  return earlier == expected - 1;
}

template <class T>
T read_published(const T* from) {
  return *from;
}

// Hands out the orders of one launch.
class Orders {
 public:
  explicit Orders(int64_t kind) : kind_(kind), random_(kind) {}

  std::vector<unsigned> of(unsigned count) {
    std::vector<unsigned> order(count);
    std::iota(order.begin(), order.end(), 0u);
    if (kind_ == 1) std::reverse(order.begin(), order.end());
    if (kind_ > 1) std::shuffle(order.begin(), order.end(), random_);
    return order;
  }

 private:
  int64_t kind_;
  std::minstd_rand random_;
};

int count_in(State state, unsigned first, unsigned count) {
  const Thread* threads = &threads_of_block[first];
  return std::count_if(threads, threads + count, [&](const Thread& t) { return t.state == state; });
}

void wake(State state, unsigned first, unsigned count) {
  for (Thread* t = &threads_of_block[first]; count--; ++t) {
    if (t->state == state) t->state = State::kReady;
  }
}

// Runs the warp from thread `first` on, until it needs the other warps or gives way to them.
void run_warp(unsigned first, const std::vector<unsigned>& lanes) {
  Thread* warp = &threads_of_block[first];
  for (;;) {
    for (const unsigned lane : lanes) {
      if (warp[lane].state != State::kReady) continue;
      threadIdx.x = first + lane;
      warp[lane].fiber.resume();
      if (warp[lane].fiber.done) warp[lane].state = State::kDone;
    }
    if (count_in(State::kInWarpCall, first, kLanesInWarp) < int(kLanesInWarp)) return;
    for (unsigned lane = 0; lane < kLanesInWarp; ++lane) {
      memcpy(exchanged[lane], warp[lane].offered, sizeof(Thread::offered));
      warp[lane].state = State::kReady;
    }
  }
}

void run_block(const std::function<void()>& body, unsigned threads, Orders& orders,
               Unfinished unfinished) {
  threads_of_block.resize(threads);
  for (Thread& thread : threads_of_block) {
    thread.fiber.assign(body);
    thread.state = State::kReady;
  }
  const std::vector<unsigned> lanes = orders.of(kLanesInWarp);
  auto run_warps = [&] {
    for (const unsigned warp : orders.of(threads / kLanesInWarp)) {
      run_warp(warp * kLanesInWarp, lanes);
    }
  };
  if ((previous_runs = unfinished.begin != nullptr)) {
    ASAN_POISON_MEMORY_REGION(unfinished.begin, unfinished.end - unfinished.begin);
    run_warps();
    ASAN_UNPOISON_MEMORY_REGION(unfinished.begin, unfinished.end - unfinished.begin);
    previous_runs = false;
    wake(State::kAwaitsPrevious, 0, threads);
  }
  for (;;) {
    run_warps();
    if (count_in(State::kDone, 0, threads) == int(threads)) return;
    if (count_in(State::kGaveWay, 0, threads) > 0) {
      wake(State::kGaveWay, 0, threads);
    } else if (count_in(State::kAtBarrier, 0, threads) == int(threads)) {
      wake(State::kAtBarrier, 0, threads);
    } else {
      threads_of_block.clear();  // their fibers are stuck for good
      throw std::logic_error("some threads wait at a barrier or shuffle that others do not reach");
    }
  }
}

template <class Kernel>
std::vector<std::string> survey_devices_for(Kernel*) {
  return {"the kernels run on the host, in a build for tests"};
}

// The runtime. Device 1 has code for capability 8.0, and device 3 the driver of CUDA 12.2.

enum cudaError_t { cudaSuccess };
enum { cudaDevAttrMultiProcessorCount, cudaLaunchAttributeProgrammaticStreamSerialization };
using cudaStream_t = void*;

struct cudaFuncAttributes {
  int ptxVersion;
};

struct cudaLaunchAttribute {
  int id;
  struct {
    int programmaticStreamSerializationAllowed;
  } val;
};

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};

std::mutex one_call_at_a_time;
thread_local int current_device = 0;

// Counts a call that sets `*result`.
cudaError_t answer(const char* call, int* result, int value) {
  const std::lock_guard<std::mutex> lock(one_call_at_a_time);
  ++emulation.calls[call];
  *result = value;
  return cudaSuccess;
}

std::string explain(cudaError_t, int) { return {}; }
void cudaGetLastError() {}
cudaError_t cudaGetDevice(int* device) { return answer(__func__, device, current_device); }
cudaError_t cudaSetDevice(int device) { return answer(__func__, &current_device, device); }
cudaError_t cudaDeviceGetAttribute(int* count, int, int) { return answer(__func__, count, 1); }

cudaError_t cudaDriverGetVersion(int* version) {
  return answer(__func__, version, current_device == 3 ? 12020 : CUDART_VERSION);
}

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* code, Kernel*) {
  return answer(__func__, &code->ptxVersion, current_device == 1 ? 80 : 90);
}

cudaError_t run_grid(const char* call, const std::function<void()>& body, dim3 blocks, dim3 threads,
                     cudaStream_t stream, Unfinished unfinished = {}) {
  static int64_t launched = 0;
  if (blocks.x * blocks.y * blocks.z == 0 || std::max(blocks.y, blocks.z) > kGridSide) {
    throw std::logic_error("CUDA refuses a grid of this shape");
  }
  const std::lock_guard<std::mutex> lock(one_call_at_a_time);
  ++emulation.calls[call];
  ++emulation.launches[{current_device, reinterpret_cast<uintptr_t>(stream)}];
  Orders orders(emulation.order < 0 ? launched++ % 7 : emulation.order);
  gridDim = {std::min(blocks.x, kGridSide), blocks.y, blocks.z};
  for (const unsigned block : orders.of(gridDim.x * gridDim.y * gridDim.z)) {
    blockIdx = {block % gridDim.x, block / gridDim.x % gridDim.y, block / gridDim.x / gridDim.y};
    run_block(body, threads.x, orders, unfinished);
  }
  return cudaSuccess;
}

template <class Argument>
void call(void (*kernel)(Argument), void* argument) {
  kernel(*static_cast<Argument*>(argument));
}

// As older toolkits declare it.
template <class Kernel>
cudaError_t cudaLaunchKernel(const Kernel* kernel, dim3 blocks, dim3 threads, void** arguments,
                             size_t, cudaStream_t stream) {
  return run_grid(__func__, [&] { call(kernel, *arguments); }, blocks, threads, stream);
}

// Only a step knows of a workspace, which ends with its hubs' counters.
template <class Step>
auto workspace_of(const Step* step) -> decltype(step->hubs, Unfinished{}) {
  const unsigned* end = step->hubs.arrivals + step->job.matrix.part_count * step->vectors;
  return {static_cast<const char*>(step->job.workspace), reinterpret_cast<const char*>(end)};
}
Unfinished workspace_of(const void*) { throw std::logic_error("only a step may start early"); }

template <class Argument>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Argument),
                               const Argument& argument) {
  return run_grid(
      __func__, [&] { kernel(argument); }, config->gridDim, config->blockDim, config->stream,
      workspace_of(&argument));
}

}  // namespace
}  // namespace fastppr
