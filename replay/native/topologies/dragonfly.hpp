// The dragonfly of Kim and others_: groups of fully connected switches, joined by global links.
//
// A group's global ports, numbered switch by switch, are dealt to the other groups in rounds; ports
// left over from the last whole round stay unused. With one port for each other group, every
// switch is linked to the same-numbered switch of every other group. Minimal routing takes the
// global hop first where the switch has one, and changes virtual channel after it.
#pragma once

#include "hopcast/native/error.hpp"
#include "replay/native/topology.hpp"

namespace hopcast {

class Dragonfly final : public Topology {
 public:
  Dragonfly(std::uint32_t groups, std::uint32_t switches_per_group, std::uint32_t global_links,
            std::uint32_t nodes_per_switch)
      : Topology(nodes_per_switch),
        groups_(groups),
        size_(switches_per_group),
        globals_(global_links),
        others_(groups - 1),
        ports_(size_ + globals_),
        rounds_(groups > 1 ? size_ * globals_ / (groups - 1) : 0) {}

  [[nodiscard]] SwitchId switches() const override { return groups_ * size_; }
  [[nodiscard]] LinkId links() const override { return switches() * ports_; }
  [[nodiscard]] std::uint32_t lanes() const override { return 2; }

  [[nodiscard]] Hop route(const Crossing& crossing) const override {
    const std::uint32_t port = port_towards(crossing.here, crossing.target);
    const std::uint32_t lane = crossing.memory;
    if (port >= size_) crossing.memory = 1;
    return {crossing.here * ports_ + port, across(crossing.here, port), lane};
  }

  [[nodiscard]] std::uint32_t hops(SwitchId from, SwitchId to) const override {
    std::uint32_t total = 0;
    for (; from != to; ++total) from = across(from, port_towards(from, to));
    return total;
  }

  [[nodiscard]] std::pair<SwitchId, SwitchId> ends(LinkId link) const override {
    return {link / ports_, across(link / ports_, link % ports_)};
  }

  [[nodiscard]] std::string link_class(LinkId link) const override {
    return link % ports_ < size_ ? "local" : "global";
  }

  [[nodiscard]] std::string switch_name(SwitchId id) const override {
    return concatenate("group ", id / size_, " switch ", id % size_);
  }

 private:
  // Ports below size_ lead to that switch of the group. Parallel routes are shared out by target.
  [[nodiscard]] std::uint32_t port_towards(SwitchId here, SwitchId target) const {
    const std::uint32_t group = here / size_;
    const std::uint32_t target_group = target / size_;
    if (group == target_group) return target % size_;
    const std::uint32_t offset =
        target_group - group - 1 + (target_group < group ? others_ + 1 : 0);
    if (globals_ == others_) return size_ + offset;
    const std::uint32_t first_port = here % size_ * globals_;
    const auto rounds_before = [&](std::uint32_t port) {
      return std::min<std::uint32_t>((port + others_ - 1 - offset) / others_, rounds_);
    };
    const std::uint32_t first_round = rounds_before(first_port);
    const std::uint32_t own_rounds = rounds_before(first_port + globals_) - first_round;
    if (own_rounds == 0) return (target % rounds_ * others_ + offset) / globals_;
    return size_ + (first_round + target % own_rounds) * others_ + offset - first_port;
  }

  [[nodiscard]] SwitchId across(SwitchId here, std::uint32_t port) const {
    const std::uint32_t group = here / size_;
    if (port < size_) return group * size_ + port;
    const std::uint32_t group_port = here % size_ * globals_ + port - size_;
    const std::uint32_t offset = group_port % others_;
    const std::uint32_t far_port = group_port - offset + (others_ - 1 - offset);
    return (group + offset + 1) % groups_ * size_ + far_port / globals_;
  }

  Divisor groups_;
  Divisor size_;
  Divisor globals_;
  Divisor others_;
  std::uint32_t ports_;
  Divisor rounds_;
};

}  // namespace hopcast
