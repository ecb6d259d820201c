// Scratch memory for the CPU kernels. Fresh pages cost more than a step does, and random gathers
// miss the TLB, so scratch is reused between calls and large blocks ask for huge pages.
#pragma once

#include <cstddef>

namespace fastppr {

// Asks for huge pages wherever whole ones fit in the range.
void advise_huge_pages(void* start, size_t bytes);

// A loan of the calling thread's scratch block, uninitialised. Throws std::bad_alloc.
// A second loan, as from a signal handler, gets a block of its own.
class Scratch {
 public:
  explicit Scratch(size_t bytes);
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  char* data;

 private:
  size_t bytes_;
};

}  // namespace fastppr
