// A Chain on the CPU: for each panel of columns, pack, run K steps, unpack (see passes.h).
#pragma once

#include "memory.h"
#include "step.h"
#include "strategy.h"

namespace fastppr {
namespace {

// What the threads of one group share.
struct Group {
  Team team;
  void* memory;
  std::atomic<int32_t>* summed_parts;  // see complete_hubs
};

// N vectors of the caller's columns.
//
// A last vector that would stick out is moved back to overlap its neighbour; both then compute the
// same bits for the columns they share. Rows narrower than one vector are read and written whole,
// running into the following rows, which are written later.
template <class T, class V, class S, int N>
class Panel {
 public:
  Panel(const Chain& job, int64_t first_vector, void* memory) : job_(job) {
    carve(job, N * kLanes, memory, buffers_);
    const int64_t last = job.width > kLanes ? job.width - kLanes : 0;
    for (int v = 0; v < N; ++v) {
      const int64_t column = (first_vector + v) * kLanes;
      columns_[v] = column < last ? column : last;
    }
  }

  // A barrier must come before the group's memory is used again.
  void run(Group& group, const Strategy& strategy) const {
    Team& team = group.team;
    const Matrix& m = job_.matrix;
    with_outer_type(
        [&](auto outer) { pack<decltype(outer)>(team.share(m.columns), strategy.prefetching); });
    if (team.member == 0) pack_zero_rows();
    team.barrier();
    const auto run_tiles = choose_step<T, V, S, N>(job_, strategy.prefetching);
    for (int64_t k = 0; k < job_.step_count; ++k) {
      if (team.stopping()) return;
      const Rows<T, V, S, N> pass{plan_pass(job_, buffers_, k), strategy.streaming};
      share_tiles(m, team, [&](Range tiles) {
        run_tiles(job_, pass, tiles);
        complete_hubs(m, tiles, group.summed_parts, [&](const Hub& hub) { pass.finish_hub(hub); });
      });
      team.barrier();
    }
    with_outer_type(
        [&](auto outer) { unpack<decltype(outer)>(team.share(m.rows), strategy.prefetching); });
  }

 private:
  static constexpr int kLanes = sizeof(V) / sizeof(T);
  static constexpr int kRowsAhead = 12;  // prefetch distance while renumbering

  // Calls work(stored) with a vector of the type that the input and the output are made of.
  template <class Work>
  void with_outer_type(Work work) const {
    if constexpr (std::is_same_v<S, V> && std::is_same_v<T, float>) {
      if (job_.format != Format::kFull) return work(Halves<kLanes>{});
    }
    work(S{});
  }

  template <class Outer>
  using Element = std::conditional_t<std::is_same_v<Outer, V>, T, uint16_t>;

  template <class Outer>
  FASTPPR_INLINE V read(const Chain& job, int64_t at) const {
    const auto* from = static_cast<const Element<Outer>*>(job.input) + at;
    const bool whole = N > 1 || at + kLanes <= job.matrix.columns * job.width;
    return widened<V>(whole ? load<Outer>(from) : read_part<Outer>(from, job.width));
  }

  // Out of line, or every vector would pass through memory.
  template <class Outer>
  __attribute__((noinline, cold)) static Outer read_part(const Element<Outer>* from,
                                                         int64_t count) {
    return load<Outer>(from, count);
  }
  template <class Outer>
  __attribute__((noinline, cold)) static void write_part(Element<Outer>* to, Outer x,
                                                         int64_t count) {
    store(to, x, count);
  }

  void pack_zero_rows() const {
    auto clear = [&](T* buffer) {
      std::fill_n(reinterpret_cast<S*>(buffer) + job_.matrix.columns * N, N, S{});
    };
    if (!runs_backwards(job_)) clear(buffers_.base);
    if (job_.step_count > 1) clear(buffers_.ping), clear(buffers_.pong);
  }

  template <class Outer>
  __attribute__((noinline)) void pack(Range rows, bool prefetching) const {
    const Chain job = job_;
    const Buffers<T> buffers = buffers_;
    const bool backwards = runs_backwards(job);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      if (prefetching && row + kRowsAhead < rows.end) {
        const int64_t ahead = job.matrix.node_of_column(row + kRowsAhead) * job.width;
        for (int v = 0; v < N; ++v) {
          __builtin_prefetch(static_cast<const Element<Outer>*>(job.input) + ahead + columns_[v]);
        }
      }
      const int64_t node = job.matrix.node_of_column(row);
      const T right = scale_of<T>(job.right, node);
      for (int v = 0; v < N; ++v) {
        const V x = read<Outer>(job, node * job.width + columns_[v]);
        pack_vector<T, V, S>(backwards, buffers, row * N + v, right, x);
      }
      if (job.step_count > 1) pack_scales(job, buffers, row, node);
    }
  }

  template <class Outer>
  __attribute__((noinline)) void unpack(Range nodes, bool prefetching) const {
    const Chain job = job_;
    const Unpacking<T> unpacking(job, buffers_);
    auto* output = static_cast<Element<Outer>*>(job.output);
    for (int64_t node = nodes.begin; node < nodes.end; ++node) {
      if (prefetching && node + kRowsAhead < nodes.end) {
        const T* ahead = unpacking.rows + int64_t(job.matrix.rank[node + kRowsAhead]) * N * kLanes;
        for (int v = 0; v < N; ++v) __builtin_prefetch(ahead + v * kLanes);
      }
      const int64_t row = job.matrix.rank[node];
      const T left = scale_of<T>(job.left, node);
      for (int v = 0; v < N; ++v) {
        const int64_t at = node * job.width + columns_[v];
        const V input = unpacking.needs_input() ? read<Outer>(job, at) : V{};
        const Outer x = narrowed<Outer>(unpacking.vector(row * N + v, left, input));
        if (N > 1 || at + kLanes <= nodes.end * job.width) {
          store(output + at, x);
        } else {
          write_part<Outer>(output + at, x, job.width);
        }
      }
    }
  }

  const Chain& job_;
  Buffers<T> buffers_;
  int64_t columns_[N];
};

// Runs the Panel instance for `vectors`, which are at most N.
template <class T, class V, class S, int N>
void run_panel(const Chain& job, Range vectors, Group& group, const Strategy& strategy) {
  if constexpr (N > 1) {
    if (vectors.end - vectors.begin < N) {
      return run_panel<T, V, S, N - 1>(job, vectors, group, strategy);
    }
  }
  Panel<T, V, S, N>(job, vectors.begin, group.memory).run(group, strategy);
}

template <class T, class V, class S>
void run_panels(const Chain& job, Split split) {
  constexpr int kLanes = sizeof(V) / sizeof(T);
  constexpr int kMost = sizeof(V) < FASTPPR_VECTOR_BYTES ? 1 : most_vectors(sizeof(S));
  const int64_t vectors = divide_up(job.width, kLanes), hubs = job.matrix.hub_count;
  const Strategy strategy = strategy_for(job, vectors, sizeof(S), split);
  Buffers<T> unused;
  const size_t bytes = carve(job, divide_up(vectors, strategy.panels) * kLanes, nullptr, unused);
  const Scratch scratch(bytes * strategy.groups);
  std::vector<std::atomic<int32_t>> summed_parts(hubs * strategy.groups);
  auto work = [&](Team& team) {
    const int groups = std::min(strategy.groups, team.size), number = team.group_number(groups);
    Group group{team.group(groups), scratch.data + number * bytes,
                summed_parts.data() + number * hubs};
    const Range panels = piece(strategy.panels, number, groups);
    for (int64_t p = panels.begin; p < panels.end && !team.stopping(); ++p) {
      if (p > panels.begin) group.team.barrier();
      run_panel<T, V, S, kMost>(job, piece(vectors, p, strategy.panels), group, strategy);
    }
  };
  in_parallel(strategy.threads, work, job.context.stop);
}

// Uses the narrowest vector that holds a row, or else the widest there is. Several groups halve
// even a row that fits one vector, which halves what each must keep in cache.
template <class T, int Bytes = sizeof(T)>
void choose_vector(const Chain& job, Split split) {
  using V = Vector<T, Bytes>;
  if constexpr (Bytes < FASTPPR_VECTOR_BYTES) {
    const size_t held = split.sharing != Sharing::kRows && split.threads > 1 ? 2 * Bytes : Bytes;
    if (job.width * sizeof(T) > held || job.format == Format::kBfloat16) {
      return choose_vector<T, 2 * Bytes>(job, split);
    }
  } else if constexpr (std::is_same_v<T, float>) {
    if (job.format == Format::kBfloat16) return run_panels<T, V, Halves<Bytes / 4>>(job, split);
  }
  run_panels<T, V, V>(job, split);
}

template <class T>
void chain(const Chain& job) {
  const Matrix& m = job.matrix;
  const int64_t row_bytes = job.width * (job.format == Format::kBfloat16 ? 2 : sizeof(T));
  const int64_t vectors = divide_up(job.width * sizeof(T), FASTPPR_VECTOR_BYTES);
  const Splits splits(job, vectors, row_bytes);
  auto run = [&](int way) { choose_vector<T>(job, splits.ways[way]); };
  advise_huge_pages(job.output, m.rows * job.width * (job.format == Format::kFull ? sizeof(T) : 2));
  if (splits.count == 1) return run(0);
  Trial::of({int64_t(reinterpret_cast<intptr_t>(m.tiles)), m.entries, row_bytes, vectors,
             job.context.threads, job.step_count, job.values != nullptr,
             job.dropout.seed != nullptr})
      .run(splits.count, run);
}

}  // namespace
}  // namespace fastppr
