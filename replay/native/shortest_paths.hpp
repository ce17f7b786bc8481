// Routing by search, for graphs that have no arithmetic: edge lists, and what failures leave.
//
// Switches are ranked by distance from switch 0. A cycle of links must somewhere fall in rank and
// rise again, so a packet that moves to the next virtual channel at each such valley cannot be part
// of a deadlock. This is up*/down* routing, kept to shortest paths.
#pragma once

#include <atomic>
#include <mutex>
#include <span>
#include <vector>

#include "replay/native/topology.hpp"

namespace hopcast {

class ShortestPaths {
 public:
  static constexpr SwitchId kMostSwitches = UINT16_MAX;

  // Switch s has the links from first_link[s] on. One that leads back to s does not count.
  // The first `leaves` switches are the lowest level, if the graph is a tree.
  ShortestPaths(std::vector<LinkId> first_link, std::vector<SwitchId> far_end, SwitchId leaves);

  [[nodiscard]] SwitchId switches() const { return first_link_.size() - 1; }
  [[nodiscard]] SwitchId far_end(LinkId link) const { return far_end_[link]; }

  // A switch that switch 0 cannot reach.
  [[nodiscard]] std::optional<SwitchId> cut_off() const;

  [[nodiscard]] std::uint32_t hops(SwitchId from, SwitchId to) const;
  [[nodiscard]] Hop route(const Crossing& crossing) const;

  // The virtual channels that routes need: exactly, by searching from every switch, or at most.
  [[nodiscard]] std::uint32_t lanes() const;
  [[nodiscard]] std::uint32_t most_lanes() const;

 private:
  using Distances = std::vector<std::uint16_t>;

  [[nodiscard]] std::span<const SwitchId> neighbours(SwitchId id) const {
    return {far_end_.begin() + first_link_[id], far_end_.begin() + first_link_[id + 1]};
  }
  [[nodiscard]] Distances search(SwitchId start) const;
  [[nodiscard]] std::vector<std::uint32_t> strides(SwitchId leaves) const;
  template <typename Use>
  auto with_table(SwitchId target, const Use& use) const;
  [[nodiscard]] Hop route(const Crossing& crossing, const Distances& distances) const;
  [[nodiscard]] bool falls(SwitchId from, SwitchId to) const {
    return std::pair(depth_[to], to) > std::pair(depth_[from], from);
  }

  std::vector<LinkId> first_link_;
  std::vector<SwitchId> far_end_;
  Distances depth_;
  std::vector<std::uint32_t> strides_;

  // By target, made when first needed, by any of the threads that share the network.
  mutable std::vector<Distances> tables_;
  mutable std::vector<std::atomic<bool>> is_kept_;  // for good, so it needs no lock
  mutable std::mutex tables_lock_;
  mutable std::size_t tables_made_ = 0;
};

}  // namespace hopcast
