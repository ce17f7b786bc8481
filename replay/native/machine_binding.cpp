// How Python builds topologies and machines.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/shared_ptr.h>

#include "replay/native/binding.hpp"
#include "replay/native/machine.hpp"
#include "replay/native/topologies/cascade.hpp"
#include "replay/native/topologies/dragonfly.hpp"
#include "replay/native/topologies/dragonfly_plus.hpp"
#include "replay/native/topologies/fat_tree.hpp"
#include "replay/native/topologies/graph.hpp"
#include "replay/native/topologies/hyperx.hpp"
#include "replay/native/topologies/torus.hpp"

namespace hopcast {
namespace {

using Count = std::uint32_t;
using Counts = std::vector<Count>;

// The links that leave the switches from `first` to before `end`.
Columns wiring(const Topology& topology, SwitchId first, SwitchId end) {
  Columns table;
  const std::array columns{&table["link"], &table["from"], &table["to"], &table["class"]};
  end = std::min(end, topology.switches());
  for (LinkId link = topology.first_link(std::min(first, end)); link < topology.first_link(end);
       ++link) {
    const auto [from, to] = topology.ends(link);
    if (from == to) continue;
    const std::array row{link, from, to, topology.link_class(link)};
    for (std::size_t i = 0; i < row.size(); ++i) columns[i]->push_back(row[i]);
  }
  return table;
}

std::vector<std::string> switch_names(const Topology& topology) {
  std::vector<std::string> names(topology.switches());
  for (SwitchId id = 0; id < names.size(); ++id) names[id] = topology.switch_name(id);
  return names;
}

void bind_topologies(nb::module_& module) {
  nb::class_<Topology>(module, "Topology")
      .def("switches", &Topology::switches)
      .def("links", &Topology::links)
      .def("ends", &Topology::ends)
      .def("link_class", &Topology::link_class)
      .def("switch_name", &Topology::switch_name)
      .def("switch_names", &switch_names)
      .def("wiring", [](const Topology& topology, SwitchId first, SwitchId end) {
        return to_numpy(wiring(topology, first, end));
      });
  nb::class_<Torus, Topology>(module, "Torus").def(nb::init<Counts, bool>());
  nb::class_<HyperX, Topology>(module, "HyperX").def(nb::init<Counts>());
  nb::class_<FatTree, Topology>(module, "FatTree").def(nb::init<Counts, Counts, bool>());
  nb::class_<Dragonfly, Topology>(module, "Dragonfly").def(nb::init<Count, Count, Count>());
  nb::class_<Cascade, Topology>(module, "Cascade").def(nb::init<Count, Count, Count, Count>());
  nb::class_<DragonflyPlus, Topology>(module, "DragonflyPlus")
      .def(nb::init<Count, Count, Count, Count>());
  nb::class_<Graph, Topology>(module, "Graph")
      .def(nb::init<std::vector<std::string>, Counts, Counts, Counts, SwitchId>());
}

// The calendar needs time to pass between one switch and the next.
Channel channel(double bandwidth, double latency, std::int64_t buffer, std::uint16_t healthy) {
  return {Rate(bandwidth), std::max(from_seconds(latency), Duration(1)), buffer, healthy};
}

std::size_t nics_in_use(const Machine& machine) {
  std::vector<bool> used(std::ranges::max(machine.nic_of_rank) + 1);
  for (const Nic nic : machine.nic_of_rank) used[nic] = true;
  return std::count(used.begin(), used.end(), true);
}

// A node's slots share its NICs out in order, and each keeps to its own.
auto nics_of(const InputArray& slots, std::int64_t ranks_per_node, std::int64_t nics_per_node) {
  Values nics(std::from_range, view(slots));
  for (std::int64_t& slot : nics) {
    const auto [node, place] = std::div(slot, ranks_per_node);
    slot = node * nics_per_node + place * nics_per_node / ranks_per_node;
  }
  return hand_over<nb::memview>(std::move(nics));
}

}  // namespace

void bind_machine(nb::module_& module) {
  using namespace nb::literals;
  bind_topologies(module);
  module.def("nics_of", &nics_of);

  nb::enum_<Routing>(module, "Routing")
      .value("minimal", Routing::minimal)
      .value("valiant", Routing::valiant)
      .value("ugal", Routing::ugal)
      .value("par", Routing::par);
  nb::class_<Router>(module, "Router")
      .def(nb::init<std::shared_ptr<const Topology>, Routing, std::uint64_t, std::set<LinkId>>())
      .def("lanes", &Router::lanes);
  nb::class_<Channel>(module, "Channel")
      .def(nb::new_(&channel), "bandwidth"_a, "latency"_a, "buffer"_a, "healthy"_a);
  nb::class_<Overheads>(module, "Overheads")
      .def("__init__", [](Overheads* self, double between_nodes, double within_node,
                          const InputArray& node_of_rank) {
        new (self)
            Overheads(from_seconds(between_nodes), from_seconds(within_node), view(node_of_rank));
      });
  nb::class_<Machine>(module, "Machine")
      .def(nb::new_([](const Router& router, const std::vector<Channel>& channels,
                       const std::map<LinkId, Machine::ChannelId>& degraded, Channel memory,
                       std::int64_t packet, Count nics_per_node, Count nics_per_switch,
                       const InputArray& nics, std::int64_t eager_limit, const Overheads& overhead,
                       std::int64_t header) {
             const ValueSpan nic_of_rank = view(nics);
             return Machine{router,          channels,
                            degraded,        memory,
                            packet,          nics_per_node,
                            nics_per_switch, {nic_of_rank.begin(), nic_of_rank.end()},
                            eager_limit,     overhead,
                            header};
           }),
           "router"_a, "channels"_a, "degraded"_a, "memory"_a, "packet"_a, "nics_per_node"_a,
           "nics_per_switch"_a, "nic_of_rank"_a, "eager_limit"_a, "overhead"_a, "header"_a = 0)
      .def("ranks", [](const Machine& machine) { return machine.nic_of_rank.size(); })
      .def("links", [](const Machine& machine) { return machine.topology().links(); })
      .def("nics_in_use", &nics_in_use);
}

}  // namespace hopcast
