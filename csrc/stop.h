// Lets the caller end a long native job, as Ctrl-C must.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>
#include <utility>

namespace fastppr {

// Bytes between what different threads write. Processors fetch cache lines in pairs.
constexpr int kApart = 128;

class Stop {
 public:
  // `wanted` is asked now and then, and only on the thread that made this object.
  explicit Stop(std::function<bool()> wanted) : wanted_(std::move(wanted)) {}

  // Whether to give up. Any thread may ask, at the cost of reading the clock.
  bool poll() {
    if (!stopped_ && std::this_thread::get_id() == owner_ && Clock::now() >= next_) {
      if (wanted_()) stopped_ = true;
      next_ = Clock::now() + kInterval;
    }
    return stopped_;
  }

  // For code on one thread that may throw.
  struct Stopped {};
  void check() {
    if (poll()) throw Stopped();
  }

  void request() { stopped_ = true; }
  bool stopped() const { return stopped_; }

 private:
  using Clock = std::chrono::steady_clock;
  // Asking takes the interpreter's lock, which a busy Python thread holds for 5 ms.
  static constexpr std::chrono::milliseconds kInterval{100};

  const std::function<bool()> wanted_;
  const std::thread::id owner_ = std::this_thread::get_id();
  Clock::time_point next_ = Clock::now() + kInterval;
  alignas(kApart) std::atomic<bool> stopped_{false};
};

}  // namespace fastppr
