// Moves one vector between a thread and the caller's rows, which have no padding.
#pragma once

#include "../passes.h"
#include "halves.cuh"

namespace fastppr {
namespace {

template <class S>
__device__ bool has_whole_vectors(const void* rows, int64_t width) {
  return (reinterpret_cast<uintptr_t>(rows) | width * sizeof(typename S::Element)) % sizeof(S) == 0;
}

template <class S>
__device__ Wide<S> read_input(const Chain& job, int64_t node, int64_t v) {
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
  return decoded<Wide<S>>(job.format, x);
}

template <class S>
__device__ void write_output(const Chain& job, int64_t node, int64_t v, Wide<S> result) {
  using Element = typename S::Element;
  const int64_t column = v * S::kLanes;
  Element* to = static_cast<Element*>(job.output) + node * job.width + column;
  const S x = encoded<S>(job.format, result);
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

enum class Way { kIn, kOut };

// Only a chain of `Halves` has these.
__device__ inline Halves::Wide column_scales(const Chain& job, Way way, int64_t v) {
  const float* scales = job.column_scales + (way == Way::kOut ? job.width + kScalePadding : 0);
  Halves::Wide x;
  for (int i = 0; i < Halves::kLanes; ++i) x[i] = scales[v * Halves::kLanes + i];
  return x;
}

}  // namespace
}  // namespace fastppr
