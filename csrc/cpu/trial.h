// Chooses between two ways to split a job by timing them as they are used.
//
// Which is faster depends on how far apart the cores are: sharing rows can halve a call's time
// between neighbouring cores and double it between chiplets, and threads move. Both give the same
// bits.
#pragma once

#include <algorithm>
#include <chrono>
#include <initializer_list>

#include "../mask.h"

namespace fastppr {
namespace {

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

  // Calls work(way), with `way` 0 for the expected winner or 1 for the other.
  template <class Work>
  void run(Work work) {
    const int best = best_way();
    const bool probing = until_probe_-- == 0;
    const int way = probing ? !best : best;
    const auto start = std::chrono::steady_clock::now();
    work(way);
    const double took =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    // Interruptions only add time, so believe a fast call at once and a slow one little by little.
    cost_[way] = probing || cost_[way] == 0 ? took : std::min(took, cost_[way] * kRise);
    if (probing) {
      const double loss = std::max(cost_[0], cost_[1]) / std::min(cost_[0], cost_[1]) - 1;
      until_probe_ = kShortestWait + int(std::min(kLongestWait, loss / kProbingShare));
    }
    if (best_way() != best) until_probe_ = kShortestWait;  // noise may have caused the change
  }

 private:
  int best_way() const { return cost_[1] > 0 && cost_[1] < cost_[0]; }

  static constexpr int kShortestWait = 4;        // calls
  static constexpr double kRise = 1.1;           // per call
  static constexpr double kProbingShare = 0.01;  // of all time, lost to retrying the slower way
  static constexpr double kLongestWait = 256;    // calls

  uint64_t key_ = 0;
  double cost_[2] = {};
  int until_probe_ = 3;  // the first calls warm the caches
};

}  // namespace
}  // namespace fastppr
