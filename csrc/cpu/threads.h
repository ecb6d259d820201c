// All CPU threading. On Linux, OpenMP shares torch's pool. Elsewhere a second OpenMP runtime would
// abort the process, so the build leaves it out and everything runs on the calling thread.
#pragma once

#include <sched.h>

#include <atomic>
#include <cstdint>

#include "../stop.h"

namespace fastppr {

// How many of `threads` are worth using now: fewer while other processes compete for the cores.
int usable_threads(int threads);

// Calls member(work, index, count) on each of up to `threads` threads, this one first among them.
using Member = void (*)(void* work, int index, int count);
void run_region(int threads, Member member, void* work);

// Ends the calling thread's pool, which a forked child would wait for in vain. False if it cannot.
bool release_threads();

namespace {

#ifdef __linux__
constexpr const char* kThreading = "openmp";
#else
constexpr const char* kThreading = "none";
#endif

struct Range {
  int64_t begin, end;
};

// Piece `index` of [0, size) cut evenly in `count`.
inline Range piece(int64_t size, int64_t index, int64_t count) {
  return {size * index / count, size * (index + 1) / count};
}

// One thread's view of the threads that work together. The default is a team of one.
class Team {
 public:
  struct Shared {
    alignas(128) std::atomic<int64_t> arrivals{0};
    alignas(128) std::atomic<int64_t> tickets{0};
  };

  Team() = default;
  Team(int member, int size, Shared* shared, Stop* stop)
      : member(member), size(size), shared_(shared), stop_(stop) {}

  Team alone() const { return Team(0, 1, nullptr, stop_); }

  // Whether the caller has given up. Barriers then hold nobody, and the results are discarded.
  bool stopping() const { return stop_ && stop_->poll(); }

  const int member = 0, size = 1;

  Range share(int64_t count) const { return piece(count, member, size); }

  // A step can take microseconds, less than the system call in OpenMP's barrier.
  void barrier() {
    if (size == 1) return;
    constexpr int kSpins = 4096;  // then yield, in case the team has more threads than cores
    arrivals_ += size;
    shared_->arrivals.fetch_add(1, std::memory_order_acq_rel);
    for (int64_t spins = 0; shared_->arrivals.load(std::memory_order_acquire) < arrivals_;
         ++spins) {
      if (spins <= kSpins) continue;
      if (stopping()) return;
      sched_yield();
    }
  }

  // Runs work(0) ... work(count - 1), each on whichever of several members is free. A barrier must
  // follow.
  template <class Work>
  void deal(int64_t count, Work work) {
    for (int64_t i; (i = shared_->tickets.fetch_add(1) - tickets_) < count;) work(i);
    tickets_ += count + size;
  }

 private:
  Shared* shared_ = nullptr;
  Stop* stop_ = nullptr;
  int64_t arrivals_ = 0, tickets_ = 0;
};

// Runs work(team) on up to `threads` threads. `work` must not throw.
template <class Work>
void in_parallel(int threads, Work work, Stop* stop = nullptr) {
  Team::Shared shared;
  auto member = [&](int index, int count) {
    Team team(index, count, &shared, stop);
    work(team);
  };
  if (threads <= 1) return member(0, 1);
  run_region(
      threads,
      [](void* f, int index, int count) { (*static_cast<decltype(member)*>(f))(index, count); },
      &member);
}

// How many of `threads` to wake for `work` simple operations.
inline int threads_for(int64_t work, int threads) {
  constexpr int64_t kWorkPerThread = 16384;  // about what waking a thread costs
  return work >= kWorkPerThread * threads ? threads : int(work / kWorkPerThread) + 1;
}

}  // namespace
}  // namespace fastppr
