// Binds the jobs of jobs.h.
#pragma once

#include <array>
#include <optional>
#include <tuple>

#include "../backends.h"
#include "../cpu/threads.h"
#include "common.h"

namespace fastppr {
namespace {

// (is_double, threads, device or -1 for the host, stream)
using Where = std::tuple<bool, int, int, Address>;

const Backend* host_backend = host_backends().back();

Context context_of(const Where& where) {
  return {std::get<0>(where), usable_threads(std::get<1>(where)), std::get<2>(where),
          at(std::get<3>(where))};
}

const Backend& backend_for(const Context& context) {
  return *(context.device < 0 ? host_backend : device_backend());
}

template <class Job>
void run(void (*Backend::*entry)(const Job&), Job job) {
  const auto function = backend_for(job.context).*entry;
  until_interrupted([&](Stop& stop) {
    job.context.stop = &stop;
    function(job);
  });
}

// Plans often repeat one Python object, which is then converted once.
std::vector<Step> steps_of(const py::sequence& given) {
  std::vector<Step> steps;
  steps.reserve(given.size());
  py::object previous;
  Step step{};
  for (py::object item : given) {
    if (!item.is(previous)) {
      const auto [a, b, c] = item.cast<std::array<double, 3>>();
      step = {a, b, c};
      previous = item;
    }
    steps.push_back(step);
  }
  return steps;
}

void bind_kernels(py::module_& module) {
  py::class_<Matrix>(module, "Matrix", py::module_local())
      .def(py::init([](int64_t rows, int64_t columns, int64_t entries, int64_t tile_count,
                       int64_t hub_count, int64_t part_count, bool square, Address tiles,
                       Address hubs, Address order, Address rank, Address indices, Address ids) {
        return Matrix{rows,
                      columns,
                      entries,
                      tile_count,
                      hub_count,
                      part_count,
                      square,
                      at<Tile>(tiles),
                      at<Hub>(hubs),
                      at<int32_t>(order),
                      at<int32_t>(rank),
                      at<int32_t>(indices),
                      at<uint32_t>(ids)};
      }));

  using Matrices = std::array<Address, 3>;  // values, left, right
  // The input, the output, their width, their Format and the column scales.
  using Dense = std::tuple<Address, Address, int64_t, int, Address>;
  // The steps, the number of the first, whether they are adjoint, and the bounds of a clamp.
  using Steps = std::tuple<py::sequence, int64_t, bool, std::optional<std::array<double, 2>>>;
  using Seeded = std::tuple<Address, double>;  // seed, rate
  module.def("chain", [](const Where& where, const Matrix& matrix, const Matrices& matrices,
                         const Dense& dense, const Steps& plan, const Seeded& dropout,
                         const py::function& allocate) {
    const auto [values, left, right] = matrices;
    const auto [input, output, width, format, column_scales] = dense;
    const auto& [steps, first_step, adjoint, clamp] = plan;
    const auto [seed, rate] = dropout;
    const auto [low, high] = clamp.value_or(std::array<double, 2>{});
    const std::vector<Step> triples = steps_of(steps);
    Chain job{context_of(where),
              matrix,
              at(values),
              at(left),
              at(right),
              at(input),
              at(output),
              width,
              triples.data(),
              int64_t(triples.size()),
              first_step,
              adjoint,
              clamp.has_value(),
              low,
              high,
              {at<int64_t>(seed), rate},
              nullptr,
              Format(format),
              at<float>(column_scales)};
    py::object workspace;
    if (const auto size_of = backend_for(job.context).workspace) {
      workspace = allocate(size_of(job));
      job.workspace = at(workspace.attr("data_ptr")().cast<Address>());
    }
    run(&Backend::chain, job);
  });

  module.def("sample",
             [](const Where& where, const Matrix& matrix, Address by_row, Address by_column,
                Address output, int64_t width, int64_t step, double a, Address seed, double rate) {
               run(&Backend::sample, Sample{context_of(where),
                                            matrix,
                                            at(by_row),
                                            at(by_column),
                                            at(output),
                                            width,
                                            step,
                                            a,
                                            {at<int64_t>(seed), rate}});
             });

  module.attr("SCALE_PADDING") = kScalePadding;
  module.def("has_halves",
             [](bool on_host) { return (on_host ? host_backend : device_backend())->has_halves; });
  module.def("release_threads", release_threads);

  // The CUDA backend has none, even where a test build runs it on the host.
  module.def("column_dots", [](const Where& where, Address x, Address y, Address output,
                               int64_t rows, int64_t width) {
    const Backend* backend = host_backend->column_dots ? host_backend : &baseline::backend;
    const ColumnDots job{context_of(where), at(x), at(y), at<double>(output), rows, width};
    without_gil([&] { backend->column_dots(job); });
  });

  module.def("place", [](const Where& where, const Matrix& matrix, Address values, Address output) {
    run(&Backend::place, Place{context_of(where), matrix, at(values), at(output)});
  });

  module.def("thin", [](const Where& where, Address input, Address gate, Address output,
                        int64_t size, Address seed, double rate) {
    run(&Backend::thin,
        Thin{context_of(where), at(input), at(gate), at(output), size, {at<int64_t>(seed), rate}});
  });
}

}  // namespace
}  // namespace fastppr
