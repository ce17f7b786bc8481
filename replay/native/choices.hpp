// Which algorithm each collective runs; docs/collectives.md describes them.
#pragma once

#include <algorithm>

#include "hopcast/native/call.hpp"
#include "hopcast/native/columns.hpp"
#include "replay/native/time.hpp"

namespace hopcast {

#define HOPCAST_ALGORITHMS(X) \
  X(automatic)                \
  X(binomial)                 \
  X(k_ary)                    \
  X(dissemination)            \
  X(recursive_doubling)       \
  X(recursive_halving)        \
  X(recursive_k)              \
  X(rabenseifner)             \
  X(scatter_doubling)         \
  X(scatter_ring)             \
  X(ring)                     \
  X(pipelined_ring)           \
  X(ring_k)                   \
  X(scattered)                \
  X(burst)                    \
  X(bruck)                    \
  X(pairwise)

enum class Algorithm : std::uint8_t { HOPCAST_ALGORITHMS(HOPCAST_ENUMERATOR) };

// What a tree costs beyond its messages.
struct TreeDelays {
  Duration fan_in{};   // at each level
  Duration fan_out{};  // likewise
  Duration root{};     // once it has heard from all
};

struct Choice {
  Algorithm algorithm = Algorithm::automatic;
  std::int32_t radix = 2;
  TreeDelays delays;
};

struct Choices {
  std::array<Choice, kActionNames.size()> of_action{};
  Values node_of_rank;  // empty where automatic choices are not to work node by node

  // Has no effect where no two ranks share a node.
  void work_by_node(ValueSpan nodes) {
    std::vector<bool> taken(std::ranges::max(nodes) + 1);
    for (const std::int64_t node : nodes) {
      if (taken[node]) return node_of_rank.assign_range(nodes);
      taken[node] = true;
    }
  }

  void drop_delays() {
    for (Choice& choice : of_action) choice.delays = {};
  }
};

}  // namespace hopcast
