// The largest magnitude in each column of 16-bit numbers, which sets the scales of a Chain.
#pragma once

#include <cstdint>

namespace fastppr {

// x is [rows, width] and `peaks` is [width], both as the bits of float16 or of bfloat16 numbers.
void column_peaks(const int16_t* x, int64_t rows, int64_t width, int threads, int16_t* peaks);

}  // namespace fastppr
