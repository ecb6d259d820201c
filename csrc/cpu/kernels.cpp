// The CPU backend. The build compiles this file once for each instruction set, defining
// FASTPPR_ISA and FASTPPR_VECTOR_BYTES. All else has internal linkage, so the linker cannot hand
// one set's code to another's caller.
#include "chain.h"

namespace fastppr {
namespace {

// Whole vectors of the widest size that fits, then narrower ones, then scalars.
template <class T, int Bytes = FASTPPR_VECTOR_BYTES>
FASTPPR_INLINE T dot(const T* x, const T* y, int64_t width) {
  T total = 0;
  if constexpr (Bytes < 16) {
    for (int64_t i = 0; i < width; ++i) total += x[i] * y[i];
    return total;
  } else {
    using V = Vector<T, Bytes>;
    constexpr int kLanes = Bytes / sizeof(T);
    int64_t i = 0;
    if (width >= kLanes) {
      V sum{};
      for (; i + kLanes <= width; i += kLanes) sum += load<V>(x + i) * load<V>(y + i);
      total = sum_of_lanes<T>(sum);
    }
    return i < width ? total + dot<T, Bytes / 2>(x + i, y + i, width - i) : total;
  }
}

template <class T>
void edge_dots(const EdgeDots& job) {
  constexpr int kAhead = 8;  // entries; each prefetches a whole row
  const Matrix& m = job.matrix;
  const Mask mask(job.dropout, job.step);
  const T gain = T(job.a * job.dropout.gain());
  const T* by_row = static_cast<const T*>(job.by_row);
  const T* by_column = static_cast<const T*>(job.by_column);
  T* output = static_cast<T*>(job.output);
  const int64_t width = job.width, line = 64 / sizeof(T);
  auto column = [&](int64_t e) { return by_column + m.node_of_column(m.indices[e]) * width; };
  in_parallel(
      threads_for(m.entries * (4 + width / 4), job.context.threads),
      [&](Team& team) {
        share_tiles(m, team, [&](Range tiles) {
          for (int64_t t = tiles.begin; t < tiles.end; ++t) {
            const Tile tile = m.tiles[t];
            int64_t e = tile.begin;
            for (int64_t row = tile.row; row < int64_t(tile.row) + tile.rows; ++row) {
              const T* x = by_row + m.order[row] * width;
              for (const int64_t end = e + tile.length; e < end; ++e) {
                const T* ahead = column(e + kAhead);
                for (int64_t c = 0; c < width && c < 8 * line; c += line)
                  __builtin_prefetch(ahead + c);
                output[m.ids[e]] = gain * T(mask.keeps(m.ids[e])) * dot(x, column(e), width);
              }
            }
          }
        });
      },
      job.context.stop);
}

template <class T>
void permute(const Permute& job) {
  const T* values = static_cast<const T*>(job.values);
  T* output = static_cast<T*>(job.output);
  in_parallel(threads_for(job.matrix.entries, job.context.threads), [&](Team& team) {
    const Range mine = team.share(job.matrix.entries);
    for (int64_t e = mine.begin; e < mine.end; ++e) output[e] = values[job.matrix.ids[e]];
  });
}

template <class T>
void drop(const Drop& job) {
  constexpr int64_t kBlock = 4096;  // divides 2³², so that a block has one mask
  advise_huge_pages(job.output, job.size * sizeof(T));
  in_parallel(threads_for(job.size / 4, job.context.threads), [&](Team& team) {
    const T* __restrict input = static_cast<const T*>(job.input);
    const T* __restrict gate = static_cast<const T*>(job.gate);
    T* __restrict output = static_cast<T*>(job.output);
    const T gain = T(job.dropout.gain());
    const Range blocks = team.share(divide_up(job.size, kBlock));
    for (int64_t begin = blocks.begin * kBlock; begin < blocks.end * kBlock; begin += kBlock) {
      const Mask mask(job.dropout, begin >> 32);
      const int count = int(job.size - begin < kBlock ? job.size - begin : kBlock);
      for (int i = 0; i < count; ++i) {
        const T open = gate ? gate[begin + i] : T(1);
        output[begin + i] = after_dropout(mask, uint32_t(begin) + i, input[begin + i], open, gain);
      }
    }
  });
}

void compare(const Compare& shared_job) {
  constexpr int64_t kBlock = 4096;  // between looks at whether a difference was found
  std::atomic<bool> found{false};
  in_parallel(threads_for(shared_job.count / 4, shared_job.context.threads), [&](Team& team) {
    const Compare job = shared_job;
    const Range mine = team.share(job.count);
    for (int64_t begin = mine.begin; begin < mine.end && !found; begin += kBlock) {
      uint64_t difference = 0;
      for (int64_t i = begin, end = std::min(mine.end, begin + kBlock); i < end; ++i) {
        difference |= difference_at(job, i);
      }
      if (difference) found = true;
    }
  });
  if (found) *shared_job.differs = 1;
}

// Blocks of rows are added in order. In a block, kRows rows count as one long row, so that narrow
// ones fill the vectors too.
template <class T>
void column_dots(const ColumnDots& job) {
  constexpr int64_t kRows = 16, kBlockRows = 128 * kRows;
  const int64_t width = job.width, blocks = divide_up(job.rows, kBlockRows);
  const int threads = threads_for(job.rows * width / 8, job.context.threads);
  const int64_t long_row = kRows * width, spacing = long_row + 16;  // threads share no cache line
  const Scratch scratch((blocks * width + threads * spacing) * sizeof(double));
  double* const partial = reinterpret_cast<double*>(scratch.data);
  in_parallel(threads, [&](Team& team) {
    double* __restrict sums = partial + blocks * width + team.member * spacing;
    const Range mine = team.share(blocks);
    for (int64_t block = mine.begin; block < mine.end; ++block) {
      std::fill_n(sums, long_row, 0.0);
      const int64_t end = std::min(job.rows, (block + 1) * kBlockRows) * width;
      for (int64_t at = block * kBlockRows * width; at < end; at += long_row) {
        const T* __restrict x = static_cast<const T*>(job.x) + at;
        const T* __restrict y = static_cast<const T*>(job.y) + at;
        for (int64_t i = 0, count = std::min(long_row, end - at); i < count; ++i) {
          sums[i] += double(x[i]) * y[i];
        }
      }
      for (int64_t i = long_row - 1; i >= width; --i) sums[i - width] += sums[i];
      std::copy_n(sums, width, partial + block * width);
    }
  });
  std::fill_n(job.output, width, 0.0);
  for (int64_t block = 0; block < blocks; ++block) {
    for (int64_t c = 0; c < width; ++c) job.output[c] += partial[block * width + c];
  }
}

}  // namespace

#define FASTPPR_QUOTE(name) #name
#define FASTPPR_NAME(name) FASTPPR_QUOTE(name)

namespace FASTPPR_ISA {
extern const Backend backend{FASTPPR_NAME(FASTPPR_ISA),
                             nullptr,
                             FASTPPR_BY_PRECISION(chain),
                             FASTPPR_BY_PRECISION(edge_dots),
                             FASTPPR_BY_PRECISION(permute),
                             FASTPPR_BY_PRECISION(drop),
                             compare,
                             FASTPPR_BY_PRECISION(column_dots)};
}

}  // namespace fastppr
