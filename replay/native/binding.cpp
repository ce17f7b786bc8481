#include "replay/native/binding.hpp"

#include <nanobind/stl/function.h>
#include <nanobind/stl/pair.h>

#include "replay/native/halves/in_halves.hpp"
#include "replay/native/ideal_network.hpp"
#include "replay/native/mpi.hpp"
#include "replay/native/packet_network.hpp"
#include "replay/native/watch/port_watch.hpp"
#include "replay/native/workload.hpp"

namespace hopcast {
namespace {

// Each adds one cost to the one before.
enum class Model : std::uint8_t { instant, ideal, shared_endpoints, packet };

// What is gathered. Only a model with packets can give more than the calls.
enum class Detail : std::uint8_t { none, calls, all };

// Its work changes no result. It stays unused where a replay cannot be split.
enum class SecondCore : std::uint8_t { unused, reads_ahead, takes_half };

using Runs = std::vector<std::pair<const Trace*, Playback>>;

std::vector<Job> number(const Runs& runs, const Machine& machine) {
  std::vector<Job> jobs;
  std::size_t ranks = 0;
  for (const auto& [trace, playback] : runs) {
    jobs.push_back({trace, playback, static_cast<Rank>(ranks)});
    ranks += trace->ranks();
  }
  if (ranks != machine.nic_of_rank.size())
    Trace::damaged("its manifest has the wrong number of ranks");
  if (ranks > kMaxRanks) refuse("a machine runs at most ", kMaxRanks, " ranks");
  return jobs;
}

Figures replay(const Runs& runs, Machine machine, Model model, Detail detail,
               SecondCore second_core, const Heartbeat& progress) {
  std::vector<Job> jobs = number(runs, machine);
  std::int64_t done = 0;
  const auto still_busy = [&] {
    check_for_interrupt();
    progress(done);
  };
  const auto heartbeat = [&](std::int64_t delivered) {
    done = delivered;
    still_busy();
  };
  CallWatch all_calls;
  CallWatch* calls = detail == Detail::none ? nullptr : &all_calls;
  if (calls != nullptr) {
    for (const Job& job : jobs) calls->add_job(*job.trace, job.playback);
  }
  Figures result;
  Values finished;
  if (model == Model::instant) {
    machine.overhead = {};
    for (Job& job : jobs) job.playback.choices.drop_delays();
  }
  const bool by_packet = model == Model::shared_endpoints || model == Model::packet;
  const auto run = [&](Network& network, MessageWatch* messages = nullptr) {
    Mpi::Processes ranks = Mpi::launch(jobs);
    ReadAhead reader(ranks.size());
    if (second_core == SecondCore::reads_ahead) {
      for (Mpi::Process& rank : ranks) rank.cursor.read_by(reader, rank.job->playback);
      reader.start();
    }
    Mpi mpi(jobs, machine, network, ranks, {calls, messages}, still_busy);
    mpi.start();
    network.run(mpi, heartbeat);
    return mpi.ends();
  };
  const bool can_split =
      model == Model::packet && detail == Detail::none && !shares_cores(jobs[0].playback);
  if (const auto sides =
          second_core == SecondCore::takes_half && can_split ? bisect(machine) : std::nullopt) {
    finished = replay_in_halves(jobs, machine, *sides, heartbeat, still_busy);
  } else if (!by_packet) {
    IdealNetwork network(machine, model == Model::instant, still_busy);
    finished = run(network);
  } else if (detail != Detail::all) {
    PacketNetwork network(machine, {model == Model::packet}, still_busy);
    finished = run(network);
  } else {
    PortWatch ports(machine, calls->sites());
    {  // The engine's memory is freed before the ports' figures take theirs.
      MessageWatch messages(machine, *calls, ports, still_busy);
      PacketNetwork network(machine, {model == Model::packet, &ports}, still_busy);
      finished = run(network, &messages);
      messages.report(finished, result);
    }
    ports.report(Instant{Duration{std::ranges::max(finished)}}, result);
  }
  if (calls != nullptr) calls->report(finished, result);
  if (calls != nullptr && by_packet) calls->report_messages(result);
  result.exact["finished"] = std::move(finished);
  return result;
}

nb::dict to_dict(Figures&& figures) {
  nb::dict buffers;
  for (auto& [name, values] : figures.exact)
    buffers[name.c_str()] = hand_over<nb::memview>(std::move(values));
  for (auto& [name, values] : figures.sums)
    buffers[name.c_str()] = hand_over<nb::memview>(std::move(values));
  return buffers;
}

}  // namespace

void bind_replay(nb::module_& module) {
  bind_machine(module);
  bind_placement(module);
  bind_lowering(module);
  bind_what_ifs(module);

  nb::class_<Workload>(module, "Workload")
      .def_ro("calls", &Workload::calls)
      .def_ro("transfers", &Workload::transfers)
      .def_ro("packets", &Workload::packets)
      .def_ro("hops", &Workload::hops)
      .def_ro("unrolled", &Workload::unrolled)
      .def_ro("in_closed_form", &Workload::in_closed_form)
      .def_ro("walked_in_flight", &Workload::walked_in_flight)
      .def_ro("in_flight", &Workload::in_flight);
  module.def("estimate_workloads", [](const Runs& runs, const Machine& machine) {
    std::vector<Workload> workloads;
    for (const Job& job : number(runs, machine))
      workloads.push_back(estimate_workload(*job.trace, job.playback, machine, job.first_rank));
    return workloads;
  });
  nb::class_<Playback>(module, "Playback").def(nb::init<Slice, double, bool, bool, Choices>());
  nb::enum_<Model>(module, "Model")
      .value("instant", Model::instant)
      .value("ideal", Model::ideal)
      .value("shared_endpoints", Model::shared_endpoints)
      .value("packet", Model::packet);
  nb::enum_<Detail>(module, "Detail")
      .value("none", Detail::none)
      .value("calls", Detail::calls)
      .value("all", Detail::all);
  nb::enum_<SecondCore>(module, "SecondCore")
      .value("unused", SecondCore::unused)
      .value("reads_ahead", SecondCore::reads_ahead)
      .value("takes_half", SecondCore::takes_half);

  module.def("replay", [](const Runs& runs, const Machine& machine, Model model, Detail detail,
                          SecondCore second_core, const Heartbeat& progress) {
    return to_dict(
        without_gil([&] { return replay(runs, machine, model, detail, second_core, progress); }));
  });
}

}  // namespace hopcast
