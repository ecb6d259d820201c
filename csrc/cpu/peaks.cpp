#include "peaks.h"

#include <algorithm>
#include <vector>

#include "threads.h"

namespace fastppr {

// Without its sign, a number's bits sort as its magnitude does. Several rows count as one long row,
// so that narrow ones fill the vectors too.
void column_peaks(const int16_t* x, int64_t rows, int64_t width, int threads, int16_t* peaks) {
  const int64_t long_row = std::max<int64_t>(1024 / width, 1) * width, size = rows * width;
  const int64_t spacing = long_row + 64;  // threads share no cache line
  threads = threads_for(size / 16, threads);
  std::vector<int16_t> partial(threads * spacing);
  in_parallel(threads, [&](Team& team) {
    int16_t* __restrict mine = partial.data() + team.member * spacing;
    const Range share = team.share((size + long_row - 1) / long_row);
    for (int64_t at = share.begin * long_row; at < share.end * long_row; at += long_row) {
      const int16_t* __restrict row = x + at;
      for (int64_t i = 0, count = std::min(long_row, size - at); i < count; ++i) {
        mine[i] = std::max<int16_t>(mine[i], row[i] & 0x7fff);
      }
    }
  });
  std::fill_n(peaks, width, 0);
  for (int thread = 0; thread < threads; ++thread) {
    for (int64_t at = 0; at < long_row; at += width) {
      const int16_t* row = partial.data() + thread * spacing + at;
      for (int64_t c = 0; c < width; ++c) peaks[c] = std::max(peaks[c], row[c]);
    }
  }
}

}  // namespace fastppr
