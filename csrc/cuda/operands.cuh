// Moves one vector between a thread and the caller's rows, which have no padding.
#pragma once

#include "../passes.h"
#include "vector.cuh"

namespace fastppr {
namespace {

template <class T>
__device__ bool has_whole_vectors(const void* rows, int64_t width) {
  return (reinterpret_cast<uintptr_t>(rows) | width * sizeof(T)) % sizeof(Vector<T>) == 0;
}

template <class T>
__device__ Vector<T> read_input(const Chain& job, int64_t node, int64_t v) {
  const int64_t column = v * Vector<T>::kLanes;
  const T* from = static_cast<const T*>(job.input) + node * job.width + column;
  if (has_whole_vectors<T>(job.input, job.width)) return *reinterpret_cast<const Vector<T>*>(from);
  Vector<T> x{};
  for (int i = 0; i < Vector<T>::kLanes; ++i) {
    if (column + i < job.width) x[i] = from[i];
  }
  return x;
}

template <class T>
__device__ void write_output(const Chain& job, int64_t node, int64_t v, Vector<T> x) {
  const int64_t column = v * Vector<T>::kLanes;
  T* to = static_cast<T*>(job.output) + node * job.width + column;
  if (has_whole_vectors<T>(job.output, job.width)) {
    *reinterpret_cast<Vector<T>*>(to) = x;
    return;
  }
  for (int i = 0; i < Vector<T>::kLanes; ++i) {
    if (column + i < job.width) to[i] = x[i];
  }
}

}  // namespace
}  // namespace fastppr
