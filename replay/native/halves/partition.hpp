// Cuts a machine in two, with about as many ranks on each side and few busy links between.
#pragma once

#include <optional>

#include "replay/native/machine.hpp"

namespace hopcast {

using Side = std::uint8_t;  // 0 or 1

struct Partition {
  std::vector<Side> of_switch;
  std::vector<Side> of_rank;
};

// Nothing if all ranks are at one switch.
std::optional<Partition> bisect(const Machine& machine);

}  // namespace hopcast
