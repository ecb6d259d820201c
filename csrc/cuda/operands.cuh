// Moves one vector between a thread and the caller's rows, which have no padding.
#pragma once

#include "halves.cuh"

namespace fastppr {
namespace {

template <class S>
__device__ bool has_whole_vectors(const void* rows, int64_t width) {
  return (reinterpret_cast<uintptr_t>(rows) | width * sizeof(typename S::Element)) % sizeof(S) == 0;
}

template <class S>
__device__ Wide<S> read_as(const Chain& job, int64_t node, int64_t v) {
  using Element = typename S::Element;
  const int64_t column = v * S::kLanes;
  const Element* from = static_cast<const Element*>(job.input) + node * job.width + column;
  S x;
  if (has_whole_vectors<S>(job.input, job.width)) {
    x = *reinterpret_cast<const S*>(from);
  } else {
    Element elements[S::kLanes];
    for (int i = 0; i < S::kLanes; ++i) elements[i] = column + i < job.width ? from[i] : 0;
    memcpy(&x, elements, sizeof(S));
  }
  return widened<Wide<S>>(x);
}

template <class S>
__device__ void write_as(const Chain& job, int64_t node, int64_t v, Wide<S> result) {
  using Element = typename S::Element;
  const int64_t column = v * S::kLanes;
  Element* to = static_cast<Element*>(job.output) + node * job.width + column;
  const S x = narrowed<S>(result);
  if (has_whole_vectors<S>(job.output, job.width)) {
    *reinterpret_cast<S*>(to) = x;
    return;
  }
  Element elements[S::kLanes];
  memcpy(elements, &x, sizeof(S));
  for (int i = 0; i < S::kLanes; ++i) {
    if (column + i < job.width) to[i] = elements[i];
  }
}

// The input and the output can be in bfloat16 although the iterates, of type S, are in float.

template <class S>
__device__ Wide<S> read_input(const Chain& job, int64_t node, int64_t v) {
  if constexpr (std::is_same_v<S, Vector<float>>) {
    if (job.format != Format::kFull) return read_as<HalvesOf<S::kLanes>>(job, node, v);
  }
  return read_as<S>(job, node, v);
}

template <class S>
__device__ void write_output(const Chain& job, int64_t node, int64_t v, Wide<S> result) {
  if constexpr (std::is_same_v<S, Vector<float>>) {
    if (job.format != Format::kFull) return write_as<HalvesOf<S::kLanes>>(job, node, v, result);
  }
  write_as<S>(job, node, v, result);
}

}  // namespace
}  // namespace fastppr
