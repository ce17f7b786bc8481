#include "replay/native/halves/partition.hpp"

#include <ranges>

namespace hopcast {
namespace {

constexpr float kUnknown = -1;

// The first switch of side 1. Topologies number their switches so that neighbours are close.
SwitchId middle(const std::vector<Rank>& ranks_at, std::int64_t ranks) {
  SwitchId id = 0;
  for (std::int64_t before = 0; 2 * before + ranks_at[id] < ranks; ++id) before += ranks_at[id];
  return id;
}

// The mean over the neighbours that have one.
float mean_leaning(const Topology& topology, SwitchId id, const std::vector<float>& leanings) {
  float sum = 0;
  int count = 0;
  for (const LinkId link : std::views::iota(topology.first_link(id), topology.first_link(id + 1))) {
    const float leaning = leanings[topology.ends(link).second];
    if (leaning == kUnknown) continue;
    sum += leaning;
    ++count;
  }
  return count == 0 ? kUnknown : sum / static_cast<float>(count);
}

}  // namespace

std::optional<Partition> bisect(const Machine& machine) {
  const Topology& topology = machine.topology();
  std::vector<Rank> ranks_at(topology.switches());
  for (const Nic nic : machine.nic_of_rank) ++ranks_at[machine.switch_of(nic)];
  const SwitchId cut = middle(ranks_at, std::ssize(machine.nic_of_rank));

  // A switch without ranks leans as its neighbours do. Those that serve both sides, as the top of a
  // tree does, are shared out in proportion.
  Partition sides;
  std::vector<float> leanings(ranks_at.size(), kUnknown);
  for (SwitchId id = 0; id < ranks_at.size(); ++id) {
    if (ranks_at[id] > 0) leanings[id] = id < cut ? 0 : 1;
  }
  float owed = 0;
  for (SwitchId id = 0; id < ranks_at.size(); ++id) {
    if (ranks_at[id] == 0) leanings[id] = mean_leaning(topology, id, leanings);
    owed += std::max(leanings[id], 0.0F);
    sides.of_switch.push_back(owed >= 0.5 ? 1 : 0);
    owed -= static_cast<float>(sides.of_switch.back());
  }

  for (const Nic nic : machine.nic_of_rank)
    sides.of_rank.push_back(sides.of_switch[machine.switch_of(nic)]);
  if (!std::ranges::contains(sides.of_rank, 1 - sides.of_rank[0])) return {};
  return sides;
}

}  // namespace hopcast
