// The module fastppr._C. It knows no torch: buffers arrive as addresses that fastppr/native.py and
// fastppr/structure.py have checked, and it is of no use to other callers.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <array>
#include <optional>
#include <string>
#include <tuple>

#include "backends.h"
#include "cpu/threads.h"
#include "graph/build.h"
#include "graph/locality.h"

namespace py = pybind11;

namespace fastppr {
namespace {

using Address = uintptr_t;
// (is_double, threads, device or -1 for the host, stream)
using Where = std::tuple<bool, int, int, Address>;

template <class T = void>
T* at(Address address) {
  return reinterpret_cast<T*>(address);
}

const Backend* host_backend = host_backends().back();

Context context_of(const Where& where) {
  return {std::get<0>(where), std::get<1>(where), std::get<2>(where), at(std::get<3>(where))};
}

const Backend& backend_for(const Context& context) {
  const Backend* backend = context.device < 0 ? host_backend : device_backend();
  if (!backend) {
    throw std::runtime_error(
        "got a CUDA tensor, but fastppr was built without CUDA. Put nvcc on PATH or set CUDA_HOME, "
        "then run `pip install --force-reinstall --no-deps --no-cache-dir .` in its source folder");
  }
  return *backend;
}

template <class Job>
void run(void (*Backend::*entry)(const Job&), const Job& job) {
  const auto function = backend_for(job.context).*entry;
  const py::gil_scoped_release unlocked;
  function(job);
}

// Hands a vector to NumPy as a flat array of `Element`, without a copy.
template <class Element, class T>
py::array_t<Element> to_array(std::vector<T>&& vector) {
  auto* owned = new std::vector<T>(std::move(vector));
  const py::capsule owner(owned, [](void* p) { delete static_cast<std::vector<T>*>(p); });
  return py::array_t<Element>(owned->size() * sizeof(T) / sizeof(Element),
                              reinterpret_cast<const Element*>(owned->data()), owner);
}

template <class Work>
auto without_gil(Work work) {
  const py::gil_scoped_release unlocked;
  return work();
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

  module.def("chain", [](const Where& where, const Matrix& matrix, Address values, Address left,
                         Address right, Address input, Address output, int64_t width,
                         const std::vector<double>& steps, int64_t first_step, bool adjoint,
                         std::optional<std::array<double, 2>> clamp, Address seed, double rate,
                         const py::function& allocate) {
    const auto [low, high] = clamp.value_or(std::array<double, 2>{});
    std::vector<Step> triples(steps.size() / 3);
    for (size_t k = 0; k < triples.size(); ++k) {
      triples[k] = {steps[3 * k], steps[3 * k + 1], steps[3 * k + 2]};
    }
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
              nullptr};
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

  module.def("place", [](const Where& where, const Matrix& matrix, Address values, Address output) {
    run(&Backend::place, Place{context_of(where), matrix, at(values), at(output)});
  });

  module.def("thin", [](const Where& where, Address input, Address gate, Address output,
                        int64_t size, Address seed, double rate) {
    run(&Backend::thin,
        Thin{context_of(where), at(input), at(gate), at(output), size, {at<int64_t>(seed), rate}});
  });
}

void bind_building(py::module_& module) {
  module.attr("TILE_BYTES") = sizeof(Tile);
  module.attr("HUB_BYTES") = sizeof(Hub);
  module.attr("INDEX_SLACK") = kIndexSlack;

  py::class_<EdgeList>(module, "EdgeList", py::module_local())
      .def(py::init([](Address row, Address column, int64_t count, int64_t rows, int64_t columns,
                       bool square, int loops) {
        return EdgeList{at<int32_t>(row), at<int32_t>(column), count, rows, columns,
                        square,           Loops(loops)};
      }));

  module.def("arrange", [](const EdgeList& edges, Address sequence) {
    Arrangement a = without_gil([&] { return arrange(edges, at<int32_t>(sequence)); });
    return py::make_tuple(
        to_array<int32_t>(std::move(a.order)), to_array<int32_t>(std::move(a.rank)),
        to_array<int64_t>(std::move(a.offsets)), to_array<uint8_t>(std::move(a.tiles)),
        to_array<uint8_t>(std::move(a.hubs)), a.part_count);
  });

  const py::call_guard<py::gil_scoped_release> unlocked;
  module.def(
      "fill_entries",
      [](const EdgeList& edges, Address rank, Address offsets, bool ids, Address output) {
        fill_entries(edges, at<int32_t>(rank), at<int64_t>(offsets), ids, at<int32_t>(output));
      },
      unlocked);
  module.def(
      "is_symmetric",
      [](const EdgeList& edges, Address weights) {
        return is_symmetric(edges, at<double>(weights));
      },
      unlocked);
  module.def(
      "same_ids",
      [](Address narrow, Address wide, int64_t count, int threads) {
        return same_ids(at<int32_t>(narrow), at<int64_t>(wide), count, threads);
      },
      unlocked);

  module.def("local_sequence", [](int64_t rows, Address offsets, Address indices) {
    return to_array<int32_t>(without_gil(
        [&] { return local_sequence({rows, at<int64_t>(offsets), at<int32_t>(indices)}); }));
  });
}

void bind_build_facts(py::module_& module) {
  module.attr("THREADING") = kThreading;
#ifdef FASTPPR_CUDA_ARCHITECTURES
  module.attr("CUDA_ARCHITECTURES") = FASTPPR_CUDA_ARCHITECTURES;
#else
  module.attr("CUDA_ARCHITECTURES") = "";
#endif
  module.def("instruction_sets", [] {
    std::vector<std::string> names;
    for (const Backend* backend : host_backends()) names.push_back(backend->name);
    return names;
  });
  module.def("instruction_set", [] { return host_backend->name; });
  module.def("use_instruction_set", [](size_t index) { host_backend = host_backends().at(index); });
}

}  // namespace
}  // namespace fastppr

PYBIND11_MODULE(_C, module) {
  fastppr::bind_kernels(module);
  fastppr::bind_building(module);
  fastppr::bind_build_facts(module);
}
