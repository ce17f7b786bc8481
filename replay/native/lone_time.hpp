// How long a message takes when it has the network to itself.
#pragma once

#include <map>

#include "replay/native/network.hpp"

namespace hopcast {

class PacketNetwork;

// A formula where no link or buffer can slow a message down. Otherwise the packet model itself is
// run on the one message, so the two always agree.
class LoneTime {
 public:
  LoneTime(const Machine& machine, Rank ranks);
  LoneTime(const LoneTime&) = delete;
  LoneTime& operator=(const LoneTime&) = delete;
  ~LoneTime();

  Duration operator()(const Transfer& transfer);

 private:
  Duration measure(const Transfer& transfer, std::uint32_t hops);

  const Machine& machine_;
  Rank ranks_;
  bool buffers_cover_round_trips_;
  std::unique_ptr<PacketNetwork> empty_network_;
  Instant idle_from_;
  std::map<std::pair<std::uint32_t, std::int64_t>, Duration> measured_;
};

}  // namespace hopcast
