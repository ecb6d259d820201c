// All CPU threading. On Linux, OpenMP shares torch's pool. Elsewhere a second OpenMP runtime would
// abort the process, so the build leaves it out and everything runs on the calling thread.
#pragma once

#include <sched.h>

#include <atomic>
#include <cstdint>
#include <vector>

#include "../stop.h"

namespace fastppr {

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

// What one member shows to the others. No two members count on one cache line.
struct Seat {
  alignas(kApart) std::atomic<int64_t> barriers{0};  // that it has reached
  std::atomic<bool> finished{false};
  alignas(kApart) std::atomic<int64_t> taken{0};  // of the pieces that it was dealt
};

// One thread's view of the threads that work together.
class Team {
 public:
  Team(int member, int size, Seat* seats, Stop* stop)
      : member(member), size(size), seats_(seats), stop_(stop) {}

  const int member, size;

  Range share(int64_t count) const { return piece(count, member, size); }

  // Which of `groups` even groups this member is in, and that group as a team. Groups must be
  // formed before any barrier, and replace the whole team.
  int group_number(int groups) const { return ((member + 1) * groups - 1) / size; }
  Team group(int groups) const {
    const Range members = piece(size, group_number(groups), groups);
    return Team(member - members.begin, members.end - members.begin, seats_ + members.begin, stop_);
  }

  // Whether the caller has given up. Barriers then hold nobody, and the results are discarded.
  bool stopping() const { return stop_ && stop_->poll(); }

  // A step can take microseconds, less than the system call in OpenMP's barrier.
  void barrier() {
    if (size == 1) return;
    seats_[member].barriers.store(++barriers_, std::memory_order_release);
    await_all(
        [&](Seat& seat) { return seat.barriers.load(std::memory_order_acquire) >= barriers_; });
  }

  // Runs work(owner, 0) ... work(owner, count - 1) for each member as the owner. A member takes its
  // own pieces first, and then those that others have not reached. A barrier must follow.
  template <class Work>
  void deal(int64_t count, Work work) {
    for (int turn = 0; turn < size; ++turn) {
      const int owner = (member + turn) % size;
      std::atomic<int64_t>& taken = seats_[owner].taken;
      for (int64_t next; (next = taken.load()) < dealt_ + count;) {
        if (taken.compare_exchange_weak(next, next + 1)) work(owner, next - dealt_);
      }
    }
    dealt_ += count;
  }

  // Only the first member can notice Ctrl-C, so it stays while any other works.
  void leave() {
    if (size == 1 || !stop_) return;
    seats_[member].finished.store(true, std::memory_order_release);
    if (member == 0) await_all([](Seat& seat) { return seat.finished.load(); });
  }

 private:
  template <class Condition>
  void await_all(Condition holds) const {
    constexpr int kSpins = 256;  // then yield, in case the team has more threads than cores
    int64_t spins = 0;
    for (int other = 0; other < size; ++other) {
      while (!holds(seats_[other])) {
        if (++spins <= kSpins) {
          relax();
        } else if (stopping()) {
          return;
        } else {
          sched_yield();
        }
      }
    }
  }

  // Leaves the core to its other hardware thread for a moment.
  static void relax() {
#ifdef __x86_64__
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }

  Seat* const seats_;
  Stop* const stop_;
  int64_t barriers_ = 0, dealt_ = 0;
};

// Runs work(team) on up to `threads` threads. `work` must not throw.
template <class Work>
void in_parallel(int threads, Work work, Stop* stop = nullptr) {
  std::vector<Seat> seats(threads > 1 ? threads : 0);
  auto member = [&](int index, int count) {
    Team team(index, count, seats.data(), stop);
    work(team);
    team.leave();
  };
  if (threads <= 1) return member(0, 1);
  run_region(
      threads,
      [](void* f, int index, int count) { (*static_cast<decltype(member)*>(f))(index, count); },
      &member);
}

constexpr int64_t kWorkPerThread = 16384;  // simple operations; about what waking a thread costs

// How many of `threads` to use for `work` simple operations.
inline int threads_for(int64_t work, int threads) {
  return work >= kWorkPerThread * threads ? threads : int(work / kWorkPerThread) + 1;
}

}  // namespace
}  // namespace fastppr
