// The module fastppr._C. It knows no torch: buffers arrive as addresses that fastppr._core has
// checked, and it is of no use to other callers.
#include "building.h"
#include "facts.h"
#include "kernels.h"
#include "push.h"

PYBIND11_MODULE(_C, module) {
  fastppr::bind_kernels(module);
  fastppr::bind_building(module);
  fastppr::bind_push(module);
  fastppr::bind_build_facts(module);
}
