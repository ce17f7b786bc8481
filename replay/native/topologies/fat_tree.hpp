// A fat tree of any depth and taper: the extended generalized fat tree of Öhring and others.
//
// A switch of level l has down[l] children (nodes, at level 0) and up[l] parents. It is named by
// its subtree and by which copy of that subtree's root it is. Switches are numbered level by level
// from the leaves, as SST/macro numbers them. Packets climb until the target is below, by ports
// taken in turn or chosen by the target node (D-mod-k); the way down is unique, so one virtual
// channel is enough.
#pragma once

#include <vector>

#include "hopcast/native/error.hpp"
#include "replay/native/topology.hpp"

namespace hopcast {

class FatTree final : public Topology {
 public:
  FatTree(const std::vector<std::uint32_t>& down, const std::vector<std::uint32_t>& up,
          bool round_robin)
      : Topology(down.at(0)), round_robin_(round_robin) {
    std::uint32_t subtrees = 1;
    for (std::size_t level = 1; level < down.size(); ++level) subtrees *= down[level];
    Level next{};
    for (std::size_t level = 0; level < down.size(); ++level) {
      next.children = level == 0 ? 0 : down[level];
      next.parents = level + 1 < down.size() ? up.at(level) : 0;
      if (level > 0) {
        subtrees /= down[level];
        next.leaves = next.leaves * down[level];
      }
      levels_.push_back(next);
      next.first_switch += subtrees * next.copies;
      next.first_link += subtrees * next.copies * next.ports();
      next.copies = next.copies * next.parents;
    }
    switches_ = next.first_switch;
    links_ = next.first_link;
  }

  [[nodiscard]] SwitchId switches() const override { return switches_; }
  [[nodiscard]] LinkId links() const override { return links_; }
  [[nodiscard]] std::uint32_t lanes() const override { return 1; }

  [[nodiscard]] Hop route(const Crossing& crossing) const override {
    const Level* level = level_of(crossing.here, &Level::first_switch);
    const std::uint32_t index = crossing.here - level->first_switch;
    const std::uint32_t below = crossing.target - index / level->copies * level->leaves;
    std::uint32_t port = level->children;
    if (below < level->leaves) {
      port = below / (level - 1)->leaves;
    } else if (round_robin_) {
      port += (crossing.here + crossing.turn) % level->parents;
      crossing.turn = crossing.turn + 1 == level->parents ? 0 : crossing.turn + 1;
    } else {
      port += crossing.target_node / level->copies % level->parents;
    }
    return {level->first_link + index * level->ports() + port, across(level, index, port), 0};
  }

  [[nodiscard]] std::uint32_t hops(SwitchId from, SwitchId to) const override {
    std::uint32_t level = 0;
    while (from / levels_[level].leaves != to / levels_[level].leaves) ++level;
    return 2 * level;
  }

  [[nodiscard]] std::pair<SwitchId, SwitchId> ends(LinkId link) const override {
    const Level* level = level_of(link, &Level::first_link);
    const std::uint32_t index = (link - level->first_link) / level->ports();
    const std::uint32_t port = (link - level->first_link) % level->ports();
    return {level->first_switch + index, across(level, index, port)};
  }

  [[nodiscard]] std::string link_class(LinkId link) const override {
    const auto [from, to] = ends(link);
    return concatenate(level_name(from), " to ", level_name(to));
  }

  [[nodiscard]] std::string switch_name(SwitchId id) const override {
    return concatenate(level_name(id), " ", id - level_of(id, &Level::first_switch)->first_switch);
  }

 private:
  struct Level {
    SwitchId first_switch = 0;
    LinkId first_link = 0;
    Divisor copies = 1;
    Divisor leaves = 1;    // in one subtree
    Divisor children = 0;  // that are switches
    Divisor parents = 0;

    [[nodiscard]] std::uint32_t ports() const { return children + parents; }
  };

  [[nodiscard]] const Level* level_of(std::uint32_t id, std::uint32_t Level::*first) const {
    const Level* level = &levels_.back();
    while (id < level->*first) --level;
    return level;
  }

  static SwitchId across(const Level* level, std::uint32_t index, std::uint32_t port) {
    const std::uint32_t subtree = index / level->copies;
    const std::uint32_t copy = index % level->copies;
    if (port < level->children) {
      const Level& lower = *(level - 1);
      return lower.first_switch + (subtree * level->children + port) * lower.copies +
             copy % lower.copies;
    }
    const Level& upper = *(level + 1);
    return upper.first_switch + subtree / upper.children * upper.copies +
           (port - level->children) * level->copies + copy;
  }

  [[nodiscard]] std::string level_name(SwitchId id) const {
    const Level* level = level_of(id, &Level::first_switch);
    if (level == levels_.data()) return "leaf";
    if (level == &levels_.back()) return "core";
    return levels_.size() == 3 ? "aggregation" : concatenate("level-", level - levels_.data());
  }

  std::vector<Level> levels_;
  SwitchId switches_ = 0;
  LinkId links_ = 0;
  bool round_robin_;
};

}  // namespace hopcast
