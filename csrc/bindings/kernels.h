// Binds the jobs of jobs.h.
#pragma once

#include <vector>

#include "../backends.h"
#include "../cpu/threads.h"
#include "common.h"

namespace fastppr {
namespace {

// Reads a tuple of numbers. pybind11's own conversions cost as much as a small graph's kernel.
class Fields {
 public:
  explicit Fields(py::handle tuple, Py_ssize_t size) : tuple_(tuple.ptr()) {
    if (!PyTuple_Check(tuple_) || PyTuple_GET_SIZE(tuple_) != size) {
      throw py::type_error("expected a tuple of " + std::to_string(size));
    }
  }

  py::handle operator[](int i) const { return PyTuple_GET_ITEM(tuple_, i); }
  int64_t integer(int i) const { return checked(PyLong_AsLongLong((*this)[i].ptr())); }
  double real(int i) const { return checked(PyFloat_AsDouble((*this)[i].ptr())); }
  void* address(int i) const { return at(integer(i)); }

 private:
  template <class T>
  static T checked(T value) {
    if (value == -1 && PyErr_Occurred()) throw py::error_already_set();
    return value;
  }

  PyObject* tuple_;
};

// (is_double, threads, device or -1 for the host, stream)
using Where = py::handle;

const Backend* host_backend = host_backends().back();

Context context_of(Where where) {
  const Fields f(where, 4);
  return {f.integer(0) != 0, int(f.integer(1)), int(f.integer(2)), f.address(3)};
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

// `plan` is a Plan of fastppr/_core/plan.py. `operands` are the addresses of the values, left and
// right. `dense` holds the input, the output, their width, their Format and the seed. A backend
// that needs a workspace gets it from allocate(like, bytes).
void run_chain(Where where, const Matrix& matrix, py::handle operands, py::handle dense,
               py::handle plan, py::handle allocate, py::handle like) {
  enum { kSteps, kDropout, kTransposed, kAdjoint, kFirstStep, kClamp, kCoefficients, kPlanFields };
  const Fields o(operands, 3), d(dense, 5), p(plan, kPlanFields);
  const py::tuple given = py::reinterpret_borrow<py::object>(p[kSteps]);
  std::vector<Step> steps;
  steps.reserve(given.size());
  for (py::handle item : given) {
    const Fields step(item, 3);
    steps.push_back({step.real(0), step.real(1), step.real(2)});
  }
  Chain job{};
  job.context = context_of(where);
  job.matrix = matrix;
  job.values = o.address(0), job.left = o.address(1), job.right = o.address(2);
  job.input = d.address(0), job.output = d.address(1), job.width = d.integer(2);
  job.format = Format(d.integer(3));
  job.dropout = {static_cast<int64_t*>(d.address(4)), p.real(kDropout)};
  job.steps = steps.data(), job.step_count = steps.size();
  job.first_step = p.integer(kFirstStep), job.adjoint = p.integer(kAdjoint);
  if ((job.clamp = !p[kClamp].is_none())) {
    std::tie(job.low, job.high) = p[kClamp].cast<std::pair<double, double>>();
  }
  py::object workspace;
  if (const auto size_of = backend_for(job.context).workspace) {
    workspace = allocate(like, size_of(job));
    job.workspace = at(workspace.attr("data_ptr")().cast<Address>());
  }
  run(&Backend::chain, job);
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

  module.def("chain", run_chain);

  module.def("edge_dots",
             [](Where where, const Matrix& matrix, Address by_row, Address by_column,
                Address output, int64_t width, int64_t step, double a, Address seed, double rate) {
               run(&Backend::edge_dots, EdgeDots{context_of(where),
                                                 matrix,
                                                 at(by_row),
                                                 at(by_column),
                                                 at(output),
                                                 width,
                                                 step,
                                                 a,
                                                 {at<int64_t>(seed), rate}});
             });

  module.def("release_threads", release_threads);

  // The CUDA backend has none, even where a test build runs it on the host.
  module.def("column_dots", [](Where where, Address x, Address y, Address output, int64_t rows,
                               int64_t width) {
    const Backend* backend = host_backend->column_dots ? host_backend : &baseline::backend;
    const ColumnDots job{context_of(where), at(x), at(y), at<double>(output), rows, width};
    without_gil([&] { backend->column_dots(job); });
  });

  module.def("compare", [](Where where, Address kept, Address given, int64_t count, bool wide,
                           Address differs) {
    run(&Backend::compare, Compare{context_of(where), at<uint32_t>(kept), at(given), count, wide,
                                   at<int32_t>(differs)});
  });

  module.def("permute", [](Where where, const Matrix& matrix, Address values, Address output) {
    run(&Backend::permute, Permute{context_of(where), matrix, at(values), at(output)});
  });

  module.def("drop", [](Where where, Address input, Address gate, Address output, int64_t size,
                        Address seed, double rate) {
    run(&Backend::drop,
        Drop{context_of(where), at(input), at(gate), at(output), size, {at<int64_t>(seed), rate}});
  });
}

}  // namespace
}  // namespace fastppr
