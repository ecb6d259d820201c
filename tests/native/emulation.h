// What tests can set and observe in the emulation of a GPU (cuda_on_host.h).
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

namespace fastppr {

struct Emulation {
  // In which order blocks, warps and threads take their turns: 0 is forwards, 1 is backwards, and
  // any other number seeds a shuffle. A negative one gives every launch another order.
  int64_t order = -1;
  // A __syncthreads() on this line does nothing, to show that the tests would miss it.
  int removed_barrier = 0;
  // The launches so far, by device and stream.
  std::map<std::pair<int, uintptr_t>, int64_t> launches;
  // The calls into the runtime so far, by name.
  std::map<std::string, int64_t> calls;
};

inline Emulation emulation;

}  // namespace fastppr
