// Binds what concerns the CUDA kernels apart from their jobs: where they can run, their launch
// settings, and in a test build their emulation.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "../backends.h"
#include "../cuda/control.h"
#include "../cuda/schedule.h"
#include "common.h"

#ifdef FASTPPR_EMULATE
#include "emulation.h"
#endif

namespace fastppr {
namespace {

void bind_cuda_facts(py::module_& module) {
#ifdef FASTPPR_CUDA_ARCHITECTURES
  module.attr("CUDA_ARCHITECTURES") = FASTPPR_CUDA_ARCHITECTURES;
  module.attr("CUDA_TOOLKIT") = FASTPPR_CUDA_TOOLKIT;
#else
  module.attr("CUDA_ARCHITECTURES") = "";
  module.attr("CUDA_TOOLKIT") = "";
#endif
  module.def("survey_gpus", []() -> std::vector<std::string> {
#if defined(FASTPPR_CUDA_ARCHITECTURES) || defined(FASTPPR_EMULATE)
    return cuda::survey_devices();
#else
    return {std::string("fastppr was built without CUDA. ") + kHowToBuildWithCuda};
#endif
  });
}

// A forced setting as `forced_launch` holds it.
int forced(const char* name, std::optional<int> value, bool (*allowed)(int)) {
  if (value && !allowed(*value)) {
    throw std::invalid_argument(std::string(name) + " cannot be " + std::to_string(*value));
  }
  return value.value_or(-1);
}

void bind_launch_settings(py::module_& module) {
  py::class_<Launch>(module, "Launch", py::module_local())
      .def(py::init(
          [](int64_t rows, int64_t entries, int64_t tiles, int64_t vectors, int multiprocessors) {
            Matrix sizes{};
            sizes.rows = rows;
            sizes.entries = entries;
            sizes.tile_count = tiles;
            return choose_launch(sizes, vectors, {multiprocessors, true});
          }))
      .def_readonly("run", &Launch::run)
      .def_readonly("flight", &Launch::flight)
      .def_readonly("chunk", &Launch::chunk)
      .def_readonly("turns", &Launch::turns)
      .def_readonly("blocks", &Launch::blocks);

  using Setting = std::optional<int>;
  module.def(
      "force_launch",
      [](Setting run, Setting flight, Setting chunk, Setting turns, Setting prefetch,
         Setting early) {
        forced_launch = {
            forced("run", run, [](int x) { return x >= 1 && x <= kWarp && !(x & (x - 1)); }),
            forced("flight", flight, [](int x) { return x == 4 || x == 8; }),
            forced("chunk", chunk, [](int x) { return x >= 1 && x <= kMostChunk; }),
            forced("turns", turns, [](int x) { return x >= 0; }),
            forced("prefetch", prefetch, [](int x) { return x == 0 || x == 1; }),
            forced("early", early, [](int x) { return x == 0 || x == 1; }),
            -1};
      },
      py::arg("run") = py::none(), py::arg("flight") = py::none(), py::arg("chunk") = py::none(),
      py::arg("turns") = py::none(), py::arg("prefetch") = py::none(),
      py::arg("early") = py::none());
}

void bind_cuda(py::module_& module) {
  bind_cuda_facts(module);
  bind_launch_settings(module);
#ifdef FASTPPR_EMULATE
  module.def(
      "emulate",
      [](int64_t order, int removed_barrier) {
        emulation.order = order;
        emulation.removed_barrier = removed_barrier;
      },
      py::arg("order") = -1, py::arg("removed_barrier") = 0);
  module.def("take_emulated_launches", [] { return std::exchange(emulation.launches, {}); });
  module.def("take_emulated_calls", [] { return std::exchange(emulation.calls, {}); });
#endif
}

}  // namespace
}  // namespace fastppr
