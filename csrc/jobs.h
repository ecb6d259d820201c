// What a backend can be asked to do. Jobs are plain structs that know no framework. Dense operands
// are contiguous, row-major, of the job's precision and in the caller's numbering.
#pragma once

#include <cstddef>

#include "mask.h"
#include "matrix.h"

namespace fastppr {

class Stop;

struct Context {
  bool is_double;        // otherwise float
  int threads;           // CPU only
  int device;            // CUDA only
  void* stream;          // CUDA only
  Stop* stop = nullptr;  // CPU only; may be null
};

struct Step {
  double a, b, c;
};

// How a Chain's numbers are stored. Sums are always of the job's precision.
enum class Format {
  kFull,
  kBfloat16Ends,  // the input and the output, of a job in float
  kBfloat16       // the iterates too; this takes two steps or more, and no c, clamp or dropout
};

// K steps of x[k+1] = clamp(a[k] Â[k] x[k] + b[k] input + c[k] x[k-1]) from x[0] = input, where
// Â[k] = diag(left) · (the matrix under mask first_step + k) · diag(right).
// c is ignored in the first two steps and the last. A rectangular matrix takes one step with b = 0.
//
// With `adjoint`, the steps and their masks run backwards as g[j+1] = a Â g[j], and the output is
// g[K] + Σ b g[j]. On the transposed matrix that is the gradient of the above (no c, no clamp).
struct Chain {
  Context context;
  Matrix matrix;
  const void* values;  // [entries] in the matrix's order; null for all ones
  const void* left;    // [rows], or null
  const void* right;   // [columns], or null
  const void* input;   // [columns, width]
  void* output;        // [rows, width]
  int64_t width;
  const Step* steps;  // [step_count] on the host; at least one
  int64_t step_count, first_step;
  bool adjoint;
  bool clamp;
  double low, high;
  Dropout dropout;
  void* workspace;  // Backend::workspace bytes, aligned to 16
  Format format = Format::kFull;
};

// output[id] = a · mask(id) · ⟨by_row[row], by_column[column]⟩ for each entry: the gradient of one
// step to the matrix's values. Ids without an entry are not written.
struct EdgeDots {
  Context context;
  Matrix matrix;
  const void* by_row;     // [rows, width]
  const void* by_column;  // [columns, width]
  void* output;           // [ids]
  int64_t width, step;
  double a;
  Dropout dropout;
};

// output[entry] = values[id of that entry].
struct Permute {
  Context context;
  Matrix matrix;
  const void* values;
  void* output;
};

// Elementwise dropout; an element whose gate is at most 0 is dropped too, which makes a ReLU.
struct Drop {
  Context context;
  const void* input;
  const void* gate;  // may be null
  void* output;
  int64_t size;
  Dropout dropout;
};

// Sets *differs to 1 unless two arrays hold the same words, and otherwise leaves it.
struct Compare {
  Context context;
  const uint32_t* kept;  // [count]
  const void* given;     // [count] of 32 bits, or of 64 if `wide`
  int64_t count;
  bool wide;
  int32_t* differs;  // in the host's memory, which a GPU can reach if it is pinned
};

// output[column] = Σ x[row, column] · y[row, column] in float64, in an order that depends on the
// number of rows alone.
struct ColumnDots {
  Context context;
  const void *x, *y;  // [rows, width]
  double* output;     // [width]
  int64_t rows, width;
};

struct Backend {
  const char* name;
  size_t (*workspace)(const Chain&);  // null if the backend keeps its own
  void (*chain)(const Chain&);
  void (*edge_dots)(const EdgeDots&);
  void (*permute)(const Permute&);
  void (*drop)(const Drop&);
  void (*compare)(const Compare&);
  void (*column_dots)(const ColumnDots&) = nullptr;  // CPU only
};

// A Backend entry that runs `function<float>` or `function<double>`, as the job's context says.
#define FASTPPR_BY_PRECISION(function)                                           \
  [](const auto& job) {                                                          \
    return job.context.is_double ? function<double>(job) : function<float>(job); \
  }

}  // namespace fastppr
