#include "hopcast/native/binding.hpp"
#include "replay/native/planner.hpp"

namespace hopcast {
namespace {

// A row for each send and receive inside the collectives, by rank and then in order.
Columns list_rounds(const Trace& trace, const Playback& playback) {
  Columns rows{{"rank", {}}, {"round", {}}, {"peer", {}}, {"bytes", {}}};
  Planner planner(trace, playback);
  Round round;
  for (Rank rank = 0; rank < trace.ranks(); ++rank) {
    std::int64_t rounds = 0;
    Cursor cursor = playback.cursor(trace, rank);
    for (Call call; cursor.next(call);) {
      if (!is_collective(call.action)) continue;
      const auto add = [&](Rank peer, std::int64_t bytes) {
        rows["rank"].push_back(rank);
        rows["round"].push_back(rounds);
        rows["peer"].push_back(trace.communicator(call).world_rank(peer));
        rows["bytes"].push_back(bytes);
      };
      const Collective collective = planner.plan(rank, call);
      for (std::int64_t index = 0; schedule(collective, index, round); ++index, ++rounds) {
        for (const Rank peer : round.receives) add(peer, -1);
        for (const auto& [peer, bytes] : round.sends) add(peer, bytes);
      }
    }
  }
  return rows;
}

}  // namespace

void bind_collectives(nb::module_& module) {
  nb::enum_<Algorithm> algorithms(module, "Algorithm");
#define HOPCAST_VALUE(name) algorithms.value(#name, Algorithm::name);
  HOPCAST_ALGORITHMS(HOPCAST_VALUE)

  nb::class_<Choices>(module, "Choices")
      .def(nb::init<>())
      .def("choose", [](Choices& choices, std::size_t action, Algorithm algorithm,
                        std::int32_t radix) { choices.of_action.at(action) = {algorithm, radix}; })
      .def("delay",
           [](Choices& choices, std::size_t action, double fan_in, double fan_out, double root) {
             choices.of_action.at(action).delays = {from_seconds(fan_in), from_seconds(fan_out),
                                                    from_seconds(root)};
           })
      .def("work_by_node", [](Choices& choices, const InputArray& node_of_rank) {
        choices.work_by_node(view(node_of_rank));
      });
  module.def("list_rounds", [](const Trace& trace, const Playback& playback) {
    return to_numpy(list_rounds(trace, playback));
  });
}

}  // namespace hopcast
