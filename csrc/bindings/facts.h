// Binds what the build contains, and the choice of an instruction set.
#pragma once

#include <string>

#include "../cpu/threads.h"
#include "cuda.h"
#include "kernels.h"

namespace fastppr {
namespace {

void bind_build_facts(py::module_& module) {
  module.attr("THREADING") = kThreading;
  bind_cuda(module);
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
