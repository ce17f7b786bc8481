// Layer 3: switches, the one-way links between them, and routes by arithmetic.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "replay/native/divisor.hpp"

namespace hopcast {

using SwitchId = std::uint32_t;
using LinkId = std::uint32_t;

struct Hop {
  LinkId link;
  SwitchId next;
  std::uint32_t lane;  // virtual channel
};

// What a switch knows when it routes a packet.
struct Crossing {
  SwitchId here;
  SwitchId target;  // never `here`
  std::uint32_t target_node;
  std::uint8_t& memory;  // the packet's; starts at zero
  std::uint32_t& turn;   // the switch's; starts at zero
};

class Topology {
 public:
  Topology(const Topology&) = delete;
  Topology& operator=(const Topology&) = delete;
  virtual ~Topology() = default;

  [[nodiscard]] SwitchId switch_of(std::uint32_t node) const { return node / nodes_per_switch_; }

  [[nodiscard]] virtual SwitchId switches() const = 0;
  [[nodiscard]] virtual LinkId links() const = 0;
  [[nodiscard]] virtual std::uint32_t lanes() const = 0;
  [[nodiscard]] virtual Hop route(const Crossing& crossing) const = 0;

  // Links on the route between two switches.
  [[nodiscard]] virtual std::uint32_t hops(SwitchId from, SwitchId to) const = 0;

  [[nodiscard]] virtual std::pair<SwitchId, SwitchId> ends(LinkId link) const = 0;
  [[nodiscard]] virtual std::string link_class(LinkId link) const = 0;
  [[nodiscard]] virtual std::string switch_name(SwitchId id) const = 0;

 protected:
  explicit Topology(std::uint32_t nodes_per_switch) : nodes_per_switch_(nodes_per_switch) {}

 private:
  Divisor nodes_per_switch_;
};

}  // namespace hopcast
