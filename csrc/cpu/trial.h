// Chooses among the ways to split a job by timing them as they are used.
//
// Which is fastest depends on how far apart the cores are: sharing rows can halve a call's time
// between neighbouring cores and double it between chiplets, and threads move. All give the same
// bits.
#pragma once

#include <algorithm>
#include <chrono>
#include <initializer_list>

#include "../mask.h"

namespace fastppr {
namespace {

constexpr int kMostWays = 4;

class Trial {
 public:
  // The calling thread's record for jobs with these traits. A collision only costs a fresh start.
  static Trial& of(std::initializer_list<int64_t> traits) {
    thread_local Trial records[128];
    uint64_t key = 0;
    for (int64_t trait : traits) key = mix64(key + trait);
    Trial& record = records[key % 128];
    if (record.key_ != key) record = Trial();
    record.key_ = key;
    return record;
  }

  // Calls work(way) for one of `count` ways, of which way 0 is expected to win.
  template <class Work>
  void run(int count, Work work) {
    const int best = best_way(count);
    int chosen = best;
    for (int way = 0; way < count; ++way) {
      if (way != best && --ways_[way].wait < 0 && chosen == best) chosen = way;
    }
    const auto start = std::chrono::steady_clock::now();
    work(chosen);
    const double took =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    // Interruptions only add time, so believe a fast call at once and a slow one little by little.
    Way& way = ways_[chosen];
    way.cost = chosen != best || way.cost == 0 ? took : std::min(took, way.cost * kRise);
    if (best_way(count) != best) {
      ways_[best].wait = kShortestWait;  // noise may have caused the change
    } else if (chosen != best) {
      const double loss = way.cost / ways_[best].cost - 1;
      way.wait = kShortestWait + int(std::min(kLongestWait, (count - 1) * loss / kProbingShare));
    }
  }

 private:
  static constexpr int kShortestWait = 4;        // calls
  static constexpr double kRise = 1.1;           // per call
  static constexpr double kProbingShare = 0.01;  // of all time, lost to retrying slower ways
  static constexpr double kLongestWait = 256;    // calls, even if that loses more

  struct Way {
    double cost = 0;  // in seconds, or 0 until it has run
    int wait = 3;     // calls until it is tried; the first ones warm the caches
  };

  int best_way(int count) const {
    int best = 0;
    for (int way = 1; way < count; ++way) {
      if (ways_[way].cost > 0 && ways_[way].cost < ways_[best].cost) best = way;
    }
    return best;
  }

  uint64_t key_ = 0;
  Way ways_[kMostWays];
};

}  // namespace
}  // namespace fastppr
