#include "replay/native/shortest_paths.hpp"

#include <algorithm>
#include <ranges>
#include <tuple>
#include <utility>

namespace hopcast {
namespace {

constexpr std::uint16_t kUnreached = UINT16_MAX;
constexpr std::size_t kMostTableEntries = std::size_t{1} << 28;

}  // namespace

ShortestPaths::ShortestPaths(std::vector<LinkId> first_link, std::vector<SwitchId> far_end,
                             SwitchId leaves)
    : first_link_(std::move(first_link)),
      far_end_(std::move(far_end)),
      tables_(switches()),
      is_kept_(switches()) {
  depth_ = search(0);
  strides_ = strides(leaves);
}

// As in D-mod-k, each level chooses by the digit of the target that those below it have not used.
// A stride is the number of ways up to a switch's level, and starts again when digits run out.
std::vector<std::uint32_t> ShortestPaths::strides(SwitchId leaves) const {
  std::vector<std::uint32_t> strides(switches(), 1);
  Distances levels(switches(), kUnreached);
  std::fill_n(levels.begin(), leaves, 0);
  auto order = std::views::iota(SwitchId{0}, leaves) | std::ranges::to<std::vector>();
  for (std::size_t i = 0; i < order.size(); ++i) {
    const SwitchId here = order[i];
    const std::uint64_t ways_up = std::ranges::count_if(
        neighbours(here), [&](SwitchId next) { return levels[next] > levels[here]; });
    const std::uint64_t above = strides[here] * ways_up;
    for (const SwitchId next : neighbours(here)) {
      if (levels[next] != kUnreached) continue;
      levels[next] = levels[here] + 1;
      strides[next] = above > leaves ? 1 : above;
      order.push_back(next);
    }
  }
  return strides;
}

ShortestPaths::Distances ShortestPaths::search(SwitchId start) const {
  Distances distances(switches(), kUnreached);
  distances[start] = 0;
  std::vector<SwitchId> order{start};
  for (std::size_t i = 0; i < order.size(); ++i) {
    for (const SwitchId next : neighbours(order[i])) {
      if (distances[next] != kUnreached) continue;
      distances[next] = distances[order[i]] + 1;
      order.push_back(next);
    }
  }
  return distances;
}

template <typename Use>
auto ShortestPaths::with_table(SwitchId target, const Use& use) const {
  if (is_kept_[target]) return use(tables_[target]);
  const std::scoped_lock lock(tables_lock_);
  if (tables_[target].empty()) {
    if (++tables_made_ * switches() > kMostTableEntries) {
      tables_ = std::vector<Distances>(switches());
      tables_made_ = 1;
    }
    tables_[target] = search(target);
  }
  is_kept_[target] = std::size_t{switches()} * switches() <= kMostTableEntries;
  return use(tables_[target]);
}

std::uint32_t ShortestPaths::hops(SwitchId from, SwitchId to) const {
  return with_table(to, [from](const Distances& distances) { return distances[from]; });
}

std::optional<SwitchId> ShortestPaths::cut_off() const {
  const auto found = std::ranges::find(depth_, kUnreached);
  if (found == depth_.end()) return {};
  return found - depth_.begin();
}

Hop ShortestPaths::route(const Crossing& crossing) const {
  return with_table(crossing.target,
                    [&](const Distances& table) { return route(crossing, table); });
}

// The packet's memory is twice its virtual channel, plus one if its last hop fell.
Hop ShortestPaths::route(const Crossing& crossing, const Distances& distances) const {
  const auto nearer = [&](SwitchId next) { return distances[next] < distances[crossing.here]; };
  LinkId link = first_link_[crossing.here];
  while (!nearer(far_end_[link])) ++link;
  // On the way down, parallel links are chosen as they are on the way up.
  const std::uint32_t stride = std::min(strides_[crossing.here], strides_[far_end_[link]]);
  std::uint32_t skipped =
      crossing.choice / stride % std::ranges::count_if(neighbours(crossing.here), nearer);
  while (!nearer(far_end_[link]) || skipped-- > 0) ++link;
  const std::uint32_t falling = falls(crossing.here, far_end_[link]) ? 1 : 0;
  const std::uint32_t lane = (crossing.memory + 1 - falling) / 2;
  crossing.memory = 2 * lane + falling;
  return {link, lane};
}

// Searches from many sources at once, with a bit for each.
std::uint32_t ShortestPaths::lanes() const {
  using Sources = std::uint64_t;
  constexpr SwitchId kAtOnce = 64;
  struct Arrivals {
    std::vector<SwitchId> switches;
    std::vector<Sources> sources;  // by switch
  };
  std::vector<Arrivals> by_memory;
  const auto arrive = [&](std::uint32_t memory, SwitchId here, Sources sources) {
    Arrivals& arrivals = by_memory[memory];
    if (arrivals.sources[here] == 0) arrivals.switches.push_back(here);
    arrivals.sources[here] |= sources;
  };
  std::uint32_t most = 0;
  const auto make_room = [&] {
    while (by_memory.size() < most + 3) by_memory.push_back({{}, std::vector<Sources>(switches())});
  };
  make_room();
  std::vector<std::tuple<SwitchId, std::uint32_t, Sources>> front;
  for (SwitchId first = 0; first < switches(); first += kAtOnce) {
    std::vector<Sources> reached(switches());
    for (SwitchId source = first; source < std::min(first + kAtOnce, switches()); ++source)
      arrive(0, source, Sources{1} << (source - first));
    do {
      front.clear();
      // Only the greatest memory with which a source's packets can come to a switch matters.
      for (std::uint32_t memory = by_memory.size(); memory-- > 0;) {
        for (const SwitchId here : by_memory[memory].switches) {
          const Sources fresh = std::exchange(by_memory[memory].sources[here], 0) & ~reached[here];
          if (fresh == 0) continue;
          reached[here] |= fresh;
          front.emplace_back(here, memory, fresh);
          most = std::max(most, memory);
        }
        by_memory[memory].switches.clear();
      }
      make_room();
      for (const auto& [here, memory, sources] : front) {
        for (const SwitchId next : neighbours(here)) {
          if ((sources & ~reached[next]) == 0) continue;
          const auto falling = static_cast<std::uint32_t>(falls(here, next));
          arrive((memory + 1 - falling) / 2 * 2 + falling, next, sources);
        }
      }
    } while (!front.empty());
  }
  return most / 2 + 1;
}

// No route is longer than that by way of switch 0, and a valley takes two hops.
std::uint32_t ShortestPaths::most_lanes() const { return std::ranges::max(depth_) + 1; }

}  // namespace hopcast
