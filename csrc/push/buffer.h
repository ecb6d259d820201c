// An array that grows without being initialised, for loops that write past its logical end.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <new>

#include "../cpu/memory.h"

namespace fastppr {

template <class T>
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { std::free(data_); }

  // Makes room for `size` elements and keeps those that are there. Throws std::bad_alloc.
  T* reserve(int64_t size) {
    if (__builtin_expect(size > capacity_, 0)) grow(std::max(size, 2 * capacity_));
    return data_;
  }

  T* data() const { return data_; }

 private:
  __attribute__((noinline)) void grow(int64_t capacity) {
    void* const larger = std::realloc(data_, capacity * sizeof(T));
    if (!larger) throw std::bad_alloc();
    data_ = static_cast<T*>(larger);
    capacity_ = capacity;
    advise_huge_pages(data_, capacity * sizeof(T));
  }

  T* data_ = nullptr;
  int64_t capacity_ = 0;
};

}  // namespace fastppr
