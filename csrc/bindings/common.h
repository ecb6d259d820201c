// What all bindings share: addresses, arrays and the interpreter lock.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <vector>

#include "../stop.h"

namespace py = pybind11;

namespace fastppr {
namespace {

using Address = uintptr_t;

template <class T = void>
T* at(Address address) {
  return reinterpret_cast<T*>(address);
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

// Runs work(stop) without the interpreter lock, and raises what a signal handler raised meanwhile.
template <class Work>
auto until_interrupted(Work work) {
  Stop stop([] {
    const py::gil_scoped_acquire locked;
    return PyErr_CheckSignals() != 0;
  });
  try {
    if constexpr (std::is_void_v<decltype(work(stop))>) {
      without_gil([&] { work(stop); });
      if (!stop.stopped()) return;
    } else {
      auto result = without_gil([&] { return work(stop); });
      if (!stop.stopped()) return result;
    }
  } catch (const Stop::Stopped&) {
  }
  throw py::error_already_set();
}

}  // namespace
}  // namespace fastppr
