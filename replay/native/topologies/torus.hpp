// A torus of any dimension, with dimension-order routing.
//
// The first dimension varies fastest and is crossed first; a tie goes in the positive direction.
// A packet changes to the second virtual channel where it wraps round, which breaks the cycle of
// each ring (Dally and Seitz's dateline). A dimension of two has two links each way; the tie rule
// uses one.
#pragma once

#include <vector>

#include "hopcast/native/error.hpp"
#include "replay/native/topology.hpp"

namespace hopcast {

class Torus final : public Topology {
 public:
  Torus(const std::vector<std::uint32_t>& shape, std::uint32_t nodes_per_switch)
      : Topology(nodes_per_switch), shape_(shape.begin(), shape.end()), ports_(2 * shape_.size()) {
    for (const std::uint32_t extent : shape_) switches_ *= extent;
  }

  [[nodiscard]] SwitchId switches() const override { return switches_; }
  [[nodiscard]] LinkId links() const override { return switches_ * ports_; }
  [[nodiscard]] std::uint32_t lanes() const override { return 2; }

  [[nodiscard]] Hop route(const Crossing& crossing) const override {
    std::uint32_t here = crossing.here;
    std::uint32_t target = crossing.target;
    std::uint32_t stride = 1;
    for (std::uint32_t dimension = 0;; ++dimension) {
      const Divisor extent = shape_[dimension];
      const std::uint32_t from = here % extent;
      const std::uint32_t to = target % extent;
      if (from != to) {
        const bool backwards = 2 * ahead(from, to, extent) > extent;
        const bool wraps = from == (backwards ? 0 : extent - 1);
        if (wraps) crossing.memory = dimension + 1;
        const std::uint32_t next = neighbour(from, extent, backwards);
        return {crossing.here * ports_ + 2 * dimension + (backwards ? 1 : 0),
                crossing.here + (next - from) * stride, crossing.memory == dimension + 1 ? 1U : 0U};
      }
      here = here / extent;
      target = target / extent;
      stride *= extent;
    }
  }

  [[nodiscard]] std::uint32_t hops(SwitchId from, SwitchId to) const override {
    std::uint32_t total = 0;
    for (const Divisor extent : shape_) {
      const std::uint32_t forwards = ahead(from % extent, to % extent, extent);
      total += std::min(forwards, extent - forwards);
      from = from / extent;
      to = to / extent;
    }
    return total;
  }

  [[nodiscard]] std::pair<SwitchId, SwitchId> ends(LinkId link) const override {
    const SwitchId from = link / ports_;
    const std::uint32_t dimension = link % ports_ / 2;
    std::uint32_t stride = 1;
    for (std::uint32_t lower = 0; lower < dimension; ++lower) stride *= shape_[lower];
    const std::uint32_t position = from / stride % shape_[dimension];
    return {from,
            from + (neighbour(position, shape_[dimension], link % 2 == 1) - position) * stride};
  }

  [[nodiscard]] std::string link_class(LinkId link) const override {
    return concatenate("dimension ", link % ports_ / 2);
  }

  [[nodiscard]] std::string switch_name(SwitchId id) const override {
    std::string coordinates;
    for (const std::uint32_t extent : shape_) {
      coordinates += concatenate(coordinates.empty() ? "" : ",", id % extent);
      id /= extent;
    }
    return concatenate("switch (", coordinates, ")");
  }

 private:
  static std::uint32_t ahead(std::uint32_t from, std::uint32_t to, std::uint32_t extent) {
    return to >= from ? to - from : to + extent - from;
  }

  static std::uint32_t neighbour(std::uint32_t position, std::uint32_t extent, bool backwards) {
    if (backwards) return position == 0 ? extent - 1 : position - 1;
    return position == extent - 1 ? 0 : position + 1;
  }

  std::vector<Divisor> shape_;
  std::uint32_t ports_;
  SwitchId switches_ = 1;
};

}  // namespace hopcast
