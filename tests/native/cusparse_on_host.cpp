// Stands in for cuSPARSE when the GPU report is rehearsed on a host. It refuses every argument that
// the report should not pass, and a product that was not preprocessed.
#include <cstddef>
#include <cstdint>

namespace {

enum Status { kSuccess = 0, kInvalid = 3, kNotSupported = 10 };

struct Sparse {
  int64_t rows;
  const int32_t *offsets, *columns;
  const float* values;
};

struct Dense {
  int64_t rows, width;
  float* values;
};

Status check(void* handle, int a_op, int b_op, const Sparse* a, const Dense* x, const Dense* y,
             int type, int algorithm) {
  if (!handle || a_op || b_op || type || x->rows != a->rows || y->width != x->width)
    return kInvalid;
  if (algorithm == 12 && x->width < 4) return kNotSupported;  // the report must survive a refusal
  return algorithm == 4 || algorithm == 6 || algorithm == 12 ? kSuccess : kInvalid;
}

}  // namespace

#define PRODUCT                                                                          \
  void *handle, int a_op, int b_op, const float *alpha, const Sparse *a, const Dense *x, \
      const float *beta, Dense *y, int type, int algorithm
#define CHECK check(handle, a_op, b_op, a, x, y, type, algorithm)

extern "C" {

Status cusparseCreate(void** handle) { return *handle = new char, kSuccess; }
Status cusparseSetStream(void* handle, void*) { return handle ? kSuccess : kInvalid; }
Status cusparseDestroySpMat(Sparse* a) { return delete a, kSuccess; }
Status cusparseDestroyDnMat(Dense* x) { return delete x, kSuccess; }

Status cusparseCreateCsr(Sparse** a, int64_t rows, int64_t, int64_t entries, int32_t* offsets,
                         int32_t* columns, float* values, int offset_type, int column_type,
                         int base, int type) {
  if (offset_type != 2 || column_type != 2 || base || type || offsets[rows] != entries) {
    return kInvalid;
  }
  *a = new Sparse{rows, offsets, columns, values};
  return kSuccess;
}

Status cusparseCreateDnMat(Dense** x, int64_t rows, int64_t width, int64_t stride, float* values,
                           int type, int order) {
  if (stride != width || type || order != 2) return kInvalid;
  *x = new Dense{rows, width, values};
  return kSuccess;
}

Status cusparseSpMM_bufferSize(PRODUCT, size_t* size) { return *size = sizeof(int), CHECK; }
Status cusparseSpMM_preprocess(PRODUCT, int* scratch) { return *scratch = algorithm, CHECK; }

Status cusparseSpMM(PRODUCT, int* scratch) {
  if (CHECK != kSuccess || *scratch != algorithm || x->values == y->values) return kInvalid;
  for (int64_t at = 0; at < a->rows * x->width; ++at) {
    const int64_t row = at / x->width, column = at % x->width;
    float sum = 0;
    for (int e = a->offsets[row]; e < a->offsets[row + 1]; ++e) {
      sum += a->values[e] * x->values[a->columns[e] * x->width + column];
    }
    y->values[at] = *alpha * sum + *beta * y->values[at];
  }
  return kSuccess;
}
}
