#include "memory.h"

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <new>
#include <utility>

namespace fastppr {
namespace {

constexpr size_t kHugePage = size_t(2) << 20;
// The most that a thread keeps between calls. Faulting pages in anew adds up to a fifth to a call.
constexpr size_t kKeptBytes = size_t(512) << 20;
// The system may take a larger block's pages back whenever it is short of memory.
constexpr size_t kFirmlyKeptBytes = size_t(64) << 20;

struct Block {
  void* data = nullptr;
  size_t bytes = 0;

  ~Block() { release(); }

  void release() {
    std::free(data);
    data = nullptr;
    bytes = 0;
  }

  char* reserve(size_t wanted) {
#ifdef __SANITIZE_ADDRESS__
    release();  // an exact fit, so that overruns are seen
#else
    wanted = (wanted + kHugePage - 1) / kHugePage * kHugePage;
#endif
    if (wanted > bytes) {
      release();
      if (posix_memalign(&data, kHugePage, wanted) != 0) throw std::bad_alloc();
      bytes = wanted;
      advise_huge_pages(data, bytes);
    }
    return static_cast<char*>(data);
  }
};

thread_local Block block;

}  // namespace

void advise_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  const uintptr_t address = reinterpret_cast<uintptr_t>(start);
  const uintptr_t begin = (address + kHugePage - 1) / kHugePage * kHugePage;
  const uintptr_t end = (address + bytes) / kHugePage * kHugePage;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

Scratch::Scratch(size_t bytes) : data(block.reserve(bytes)), bytes_(std::exchange(block.bytes, 0)) {
  block.data = nullptr;
}

Scratch::~Scratch() {
  block.release();
  block.data = data;
  block.bytes = bytes_;
  if (block.bytes > kKeptBytes) block.release();
#ifdef MADV_FREE
  if (block.bytes > kFirmlyKeptBytes) {
    madvise(block.data, block.bytes / kHugePage * kHugePage, MADV_FREE);
  }
#endif
}

}  // namespace fastppr
