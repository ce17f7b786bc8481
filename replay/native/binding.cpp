#include "hopcast/native/binding.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/shared_ptr.h>

#include "replay/native/ideal_network.hpp"
#include "replay/native/lowering/dumpi_sink.hpp"
#include "replay/native/lowering/goal_sink.hpp"
#include "replay/native/mpi.hpp"
#include "replay/native/packet_network.hpp"
#include "replay/native/topologies/dragonfly.hpp"
#include "replay/native/topologies/fat_tree.hpp"
#include "replay/native/topologies/torus.hpp"

namespace hopcast {
namespace {

// Each adds one cost to the one before.
enum class Model : std::uint8_t { instant, ideal, shared_endpoints, packet };

Duration from_seconds(double seconds) { return Duration(std::llround(seconds * 1e12)); }

// The calendar needs time to pass between one switch and the next.
Channel channel(double bandwidth, double latency) {
  return {Rate(bandwidth), std::max(from_seconds(latency), Duration(1))};
}

Columns replay(const Trace& trace, Machine machine, const Playback& playback, Model model,
               bool statistics) {
  Columns result;
  Outcome outcome;
  if (model == Model::instant) machine.overhead = {};
  if (model == Model::instant || model == Model::ideal) {
    IdealNetwork network(machine, trace.ranks(), model == Model::instant);
    outcome = Mpi(trace, playback, machine, network).run(check_for_interrupt);
  } else {
    PacketNetwork network(machine, trace.ranks(), {model == Model::packet, statistics});
    outcome = Mpi(trace, playback, machine, network).run(check_for_interrupt);
    result = network.statistics();
  }
  result["finished"] = std::move(outcome.finished);
  Values& mean_wait = result["mean_wait_at_site"];
  for (const double waited : outcome.waited_at_site)
    mean_wait.push_back(std::llround(waited / trace.ranks()));
  return result;
}

void bind_topologies(nb::module_& module) {
  using Counts = std::vector<std::uint32_t>;
  nb::class_<Topology>(module, "Topology")
      .def("links", &Topology::links)
      .def("lanes", &Topology::lanes)
      .def("switch_of", &Topology::switch_of)
      .def("ends", &Topology::ends)
      .def("link_class", &Topology::link_class)
      .def("switch_name", &Topology::switch_name);
  nb::class_<Torus, Topology>(module, "Torus").def(nb::init<Counts, std::uint32_t>());
  nb::class_<FatTree, Topology>(module, "FatTree").def(nb::init<Counts, Counts, bool>());
  nb::class_<Dragonfly, Topology>(module, "Dragonfly")
      .def(nb::init<std::uint32_t, std::uint32_t, std::uint32_t, std::uint32_t>());
}

}  // namespace

void bind_replay(nb::module_& module) {
  using namespace nb::literals;
  bind_topologies(module);

  nb::class_<Channel>(module, "Channel").def(nb::new_(&channel), "bandwidth"_a, "latency"_a);
  nb::class_<Machine>(module, "Machine")
      .def(nb::new_([](std::shared_ptr<const Topology> topology, Channel link, Channel nic,
                       Channel memory, std::int64_t buffer, std::int64_t packet,
                       std::int32_t ranks_per_node, std::int64_t eager_limit, double overhead) {
             return Machine{std::move(topology),
                            link,
                            nic,
                            memory,
                            buffer,
                            packet,
                            ranks_per_node,
                            eager_limit,
                            from_seconds(overhead)};
           }),
           "topology"_a, "link"_a, "nic"_a, "memory"_a, "buffer"_a, "packet"_a, "ranks_per_node"_a,
           "eager_limit"_a, "overhead"_a);
  nb::class_<Playback>(module, "Playback").def(nb::init<Slice, double, bool, bool>());
  nb::enum_<Model>(module, "Model")
      .value("instant", Model::instant)
      .value("ideal", Model::ideal)
      .value("shared_endpoints", Model::shared_endpoints)
      .value("packet", Model::packet);

  module.def("replay", [](const Trace& trace, const Machine& machine, const Playback& playback,
                          Model model, bool statistics) {
    return to_numpy(
        without_gil([&] { return replay(trace, machine, playback, model, statistics); }));
  });
  module.def("write_lowered_dumpi", [](const Trace& trace, const Playback& playback,
                                       double overhead, const std::string& prefix, bool finalizes) {
    DumpiSink sink(prefix, trace.ranks(), finalizes);
    return lower(trace, playback, from_seconds(overhead), sink, check_for_interrupt);
  });
  module.def("write_idle_dumpi", [](Rank ranks, const std::string& prefix) {
    DumpiSink sink(prefix, ranks, false);
    for (Rank rank = 0; rank < ranks; ++rank) {
      sink.begin(rank);
      sink.end(0);
    }
  });
  module.def("write_goal",
             [](const Trace& trace, const Playback& playback, const std::string& path) {
               GoalSink sink(path, trace.ranks());
               return lower(trace, playback, {}, sink, check_for_interrupt);
             });
}

}  // namespace hopcast
