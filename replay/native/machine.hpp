// The figures of a network file, as the engines use them.
#pragma once

#include <memory>

#include "hopcast/native/communicator.hpp"
#include "replay/native/time.hpp"
#include "replay/native/topology.hpp"

namespace hopcast {

struct Channel {
  Rate rate;
  Duration latency;
};

struct Machine {
  std::shared_ptr<const Topology> topology;
  Channel link;
  Channel nic;
  Channel memory;
  std::int64_t buffer;
  std::int64_t packet;
  std::int32_t ranks_per_node;
  std::int64_t eager_limit;
  Duration overhead;

  [[nodiscard]] std::uint32_t node_of(Rank rank) const {
    return static_cast<std::uint32_t>(ranks_per_node == 1 ? rank : rank / ranks_per_node);
  }
  [[nodiscard]] std::int64_t lane_buffer() const { return buffer / topology->lanes(); }
};

}  // namespace hopcast
