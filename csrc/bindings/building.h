// Binds the preparation of graphs on the host.
#pragma once

#include "../graph/build.h"
#include "../graph/locality.h"
#include "common.h"

namespace fastppr {
namespace {

py::tuple to_tuple(Arrangement a) {
  return py::make_tuple(to_array<int32_t>(std::move(a.order)), to_array<int32_t>(std::move(a.rank)),
                        to_array<int64_t>(std::move(a.offsets)),
                        to_array<uint8_t>(std::move(a.tiles)), to_array<uint8_t>(std::move(a.hubs)),
                        a.part_count);
}

void bind_building(py::module_& module) {
  module.attr("TILE_BYTES") = sizeof(Tile);
  module.attr("HUB_BYTES") = sizeof(Hub);
  module.attr("INDEX_SLACK") = kIndexSlack;

  py::class_<EdgeList>(module, "EdgeList", py::module_local())
      .def(py::init([](Address row, Address column, int64_t count, int64_t rows, int64_t columns,
                       bool square, int loops, int threads) {
        return EdgeList{at<int32_t>(row), at<int32_t>(column), count,  rows, columns,
                        square,           Loops(loops),        threads};
      }));

  module.def("arrange", [](const EdgeList& edges, Address sequence) {
    return to_tuple(
        until_interrupted([&](Stop& stop) { return arrange(edges, at<int32_t>(sequence), stop); }));
  });
  module.def("arrange_lengths", [](Address lengths, int64_t rows, Address sequence, int threads) {
    return to_tuple(without_gil([&] {
      return arrange_lengths(at<uint32_t>(lengths), rows, at<int32_t>(sequence), threads);
    }));
  });

  module.def("fill_entries", [](const EdgeList& edges, Address rank, Address offsets,
                                Address columns, Address ids) {
    until_interrupted([&](Stop& stop) {
      fill_entries(edges, at<int32_t>(rank), at<int64_t>(offsets), at<int32_t>(columns),
                   at<int32_t>(ids), stop);
    });
  });
  module.def("is_symmetric", [](const EdgeList& edges, Address weights) {
    return until_interrupted(
        [&](Stop& stop) { return is_symmetric(edges, at<double>(weights), stop); });
  });

  module.def("local_sequence", [](int64_t rows, Address offsets, Address indices) {
    return to_array<int32_t>(until_interrupted([&](Stop& stop) {
      return local_sequence({rows, at<int64_t>(offsets), at<int32_t>(indices)}, stop);
    }));
  });
}

}  // namespace
}  // namespace fastppr
