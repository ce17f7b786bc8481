#pragma once

#include "replay/native/calendar.hpp"
#include "replay/native/machine.hpp"
#include "replay/native/pool.hpp"

namespace hopcast {

// Ports are the topology's links, then each NIC's injection and ejection port.
using PortId = std::uint32_t;

// A packet about to join a queue, or any other event of the packet model.
struct Packet {
  // Simultaneous events at one place are handled in this order, and then by what is added to it:
  // the port to wake, the port and lane that a packet came by, a transfer's identity, or a rank.
  static constexpr std::uint64_t kWake = 0;
  static constexpr std::uint64_t kArrival = std::uint64_t{1} << 40;
  static constexpr std::uint64_t kTransfer = std::uint64_t{1} << 62;
  static constexpr std::uint64_t kAlarm = std::uint64_t{1} << 63;

  // Marks a packet that is a whole transfer, and so needs no Flight.
  static constexpr std::uint32_t kAlone = 1U << 31;

  Instant time;
  std::uint64_t order;
  Place place;
  Nic target;
  Handle flight;        // or the transfer's token, if it is alone or crosses a border
  std::uint32_t bytes;  // with kAlone
  Course course;        // of a new transfer, `via` is the NIC that sends it

  [[nodiscard]] bool is_arrival() const { return order - kArrival < kArrival; }
  [[nodiscard]] bool is_alone() const { return (bytes & kAlone) != 0; }
  [[nodiscard]] std::uint32_t length() const { return bytes & ~kAlone; }
  [[nodiscard]] PortId came_by() const { return static_cast<PortId>(order >> 8); }
};

}  // namespace hopcast
