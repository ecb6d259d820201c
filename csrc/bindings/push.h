// Binds the local push, which always runs on the host.
#pragma once

#include "../push/push.h"
#include "common.h"

namespace fastppr {
namespace {

void bind_push(py::module_& module) {
  module.attr("PUSH_LEAST_ALPHA") = kLeastAlpha;
  module.attr("PUSH_LEAST_ALPHA_TIMES_EPS") = kLeastAlphaTimesEps;

  py::class_<OutEdges>(module, "OutEdges", py::module_local())
      .def(py::init([](Address source, Address target, Address weight, int64_t count, int64_t nodes,
                       bool undirected, int threads) {
        const WalkEdges edges{
            at<int32_t>(source), at<int32_t>(target), at<double>(weight), count, nodes, undirected};
        return until_interrupted(
            [&](Stop& stop) { return std::make_unique<OutEdges>(edges, threads, stop); });
      }))
      .def("arrays", [](const py::object& self) {
        const auto& g = self.cast<const OutEdges&>();
        return py::make_tuple(py::array_t<uint32_t>(g.nodes + 1, g.offsets.data(), self),
                              py::array_t<int32_t>(g.count, g.targets, self));
      });

  py::class_<WorkspaceHandle>(module, "PushWorkspace", py::module_local()).def(py::init());
  py::class_<PushSettings>(module, "PushSettings", py::module_local())
      .def(py::init<double, double, int64_t, bool, bool, bool>(), py::arg("alpha"), py::arg("eps"),
           py::arg("k"), py::arg("by_node"), py::arg("sinks_return"), py::arg("frontier"));

  module.def("push", [](const OutEdges& graph, const std::vector<WorkspaceHandle*>& workspaces,
                        const PushSettings& settings, int64_t queries, Address seed_offsets,
                        Address seeds, Address seed_weights, Address excluded_offsets,
                        Address excluded, Address factors, double largest_factor,
                        Address background, Address hubs, int64_t hub_count) {
    const PushJob job{
        settings,
        {at<float>(factors), largest_factor, at<float>(background), at<int64_t>(hubs), hub_count},
        queries,
        {at<int64_t>(seed_offsets), at<int64_t>(seeds)},
        at<double>(seed_weights),
        {at<int64_t>(excluded_offsets), at<int64_t>(excluded)}};
    const PushRows rows =
        until_interrupted([&](Stop& stop) { return PushRows(graph, job, workspaces, stop); });
    py::array_t<int64_t> lengths(queries), nodes(rows.entries());
    py::array_t<float> scores(nodes.size());
    rows.write(lengths.mutable_data(), nodes.mutable_data(), scores.mutable_data(),
               workspaces.size());
    return py::make_tuple(lengths, nodes, scores, rows.work());
  });
}

}  // namespace
}  // namespace fastppr
