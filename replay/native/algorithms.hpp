// The building blocks of collective algorithms, for any number of ranks.
//
// Each stage either holds the wanted round, fills it in and returns true, or counts its own rounds
// off and returns false, so stages are chained with ||.
#pragma once

#include <algorithm>
#include <bit>

#include "replay/native/collectives.hpp"

namespace hopcast {

class Stages {
 public:
  // `origin` is the rank that the algorithms see as rank 0.
  Stages(const Collective& collective, std::int64_t index, Round& round, Rank origin = 0)
      : round_(round),
        index_(index),
        size_(collective.size),
        origin_(origin),
        me_(wrap(collective.me - origin)),
        core_size_(std::bit_floor(static_cast<std::uint64_t>(size_))),
        surplus_(size_ - core_size_) {}

  // In these, `blocks(first, count)` is the size of the blocks of that many consecutive ranks.

  template <typename Blocks>
  bool binomial_down(const Blocks& blocks) {
    if (!holds(depth())) return false;
    tree_edge(std::int64_t{1} << (depth() - 1 - index_), true, blocks);
    return true;
  }

  template <typename Blocks>
  bool binomial_up(const Blocks& blocks) {
    if (!holds(depth())) return false;
    tree_edge(std::int64_t{1} << index_, false, blocks);
    return true;
  }

  bool dissemination() {
    if (!holds(depth())) return false;
    shift(std::int64_t{1} << index_, 0);
    return true;
  }

  // Ranks without a partner sit the round out.
  template <typename Blocks>
  bool recursive_doubling(const Blocks& blocks) {
    if (!holds(depth())) return false;
    const std::int64_t distance = std::int64_t{1} << index_;
    if ((me_ ^ distance) < size_) swap(me_ ^ distance, blocks(me_ & -distance, distance));
    return true;
  }

  template <typename Blocks>
  bool bruck_allgather(const Blocks& blocks) {
    if (!holds(depth())) return false;
    const std::int64_t distance = std::int64_t{1} << index_;
    const std::int64_t count = std::min(distance, size_ - distance);
    const std::int64_t before_end = std::min(count, size_ - me_);
    shift(-distance, blocks(me_, before_end) + blocks(0, count - before_end));
    return true;
  }

  template <typename Blocks>
  bool ring(const Blocks& blocks) {
    if (!holds(size_ - 1)) return false;
    shift(1, blocks(wrap(me_ - index_), 1));
    return true;
  }

  // A round carries the blocks whose distance has that round's bit set.
  bool bruck_alltoall(std::int64_t block) {
    if (!holds(depth())) return false;
    const std::int64_t bit = std::int64_t{1} << index_;
    const std::int64_t count =
        size_ / (2 * bit) * bit + std::max<std::int64_t>(size_ % (2 * bit) - bit, 0);
    shift(bit, count * block);
    return true;
  }

  // Each rank sends each other its block, `width` at a time.
  template <typename Blocks>
  bool shifts(std::int64_t width, const Blocks& blocks) {
    if (!holds((size_ - 2 + width) / width)) return false;
    const std::int64_t end = std::min(size_, (index_ + 1) * width + 1);
    for (std::int64_t distance = index_ * width + 1; distance < end; ++distance) {
      shift(distance, blocks(wrap(me_ + distance), 1));
    }
    return true;
  }

  // For a power of two only.
  bool pairwise(std::int64_t block) {
    if (!holds(size_ - 1)) return false;
    swap(me_ ^ (index_ + 1), block);
    return true;
  }

  // The stages below run among a power of two of the ranks, the core. To get there, each of the
  // first few even ranks hands its data to the next rank, and gets its result back at the end.

  bool fold_in(std::int64_t bytes) {
    if (!holds(surplus_ > 0 ? 1 : 0)) return false;
    if (me_ < 2 * surplus_) pass(me_ & ~1, me_ | 1, bytes);
    return true;
  }

  template <typename Blocks>
  bool fold_out(const Blocks& blocks) {
    if (!holds(surplus_ > 0 ? 1 : 0)) return false;
    if (me_ < 2 * surplus_) pass(me_ | 1, me_ & ~1, blocks(me_ & ~1, 1));
    return true;
  }

  enum class Order : std::uint8_t { near_first, far_first };

  // Swaps `size(distance)` bytes with the core rank at each distance.
  template <typename Size>
  bool butterfly(Order order, const Size& size) {
    if (!holds(core_depth())) return false;
    const std::int64_t distance = core_distance(order);
    if (in_core()) swap(from_core(core_me() ^ distance), size(distance));
    return true;
  }

  // Collects at core rank 0 what a near-first halving left spread out.
  template <typename Size>
  bool core_gather(const Size& size) {
    if (!holds(core_depth())) return false;
    const std::int64_t distance = core_distance(Order::far_first);
    if (in_core() && core_me() < 2 * distance) {
      pass(from_core(core_me() | distance), from_core(core_me() & ~distance), size(distance));
    }
    return true;
  }

  // The blocks that the partner at `distance` goes on to own in a far-first halving.
  template <typename Blocks>
  [[nodiscard]] std::int64_t partners_half(std::int64_t distance, const Blocks& blocks) const {
    const auto first_rank = [this](std::int64_t core) { return core + std::min(core, surplus_); };
    const std::int64_t first = (core_me() ^ distance) & -distance;
    return blocks(first_rank(first), first_rank(first + distance) - first_rank(first));
  }

 private:
  bool holds(std::int64_t rounds) {
    if (index_ < rounds) return true;
    index_ -= rounds;
    return false;
  }

  [[nodiscard]] std::int64_t wrap(std::int64_t rank) const {
    if (rank < 0) return rank + size_;
    return rank >= size_ ? rank - size_ : rank;
  }
  [[nodiscard]] int depth() const { return std::bit_width(static_cast<std::uint64_t>(size_ - 1)); }
  [[nodiscard]] int core_depth() const {
    return std::countr_zero(static_cast<std::uint64_t>(core_size_));
  }
  [[nodiscard]] std::int64_t core_distance(Order order) const {
    return std::int64_t{1} << (order == Order::near_first ? index_ : core_depth() - 1 - index_);
  }
  [[nodiscard]] bool in_core() const { return me_ >= 2 * surplus_ || me_ % 2 == 1; }
  [[nodiscard]] std::int64_t core_me() const {
    return me_ < 2 * surplus_ ? me_ / 2 : me_ - surplus_;
  }
  [[nodiscard]] std::int64_t from_core(std::int64_t core) const {
    return core < surplus_ ? 2 * core + 1 : core + surplus_;
  }

  void send(std::int64_t peer, std::int64_t bytes) {
    round_.sends.emplace_back() = {static_cast<Rank>(wrap(peer + origin_)), bytes};
  }
  void receive(std::int64_t peer) {
    round_.receives.push_back(static_cast<Rank>(wrap(peer + origin_)));
  }
  void swap(std::int64_t peer, std::int64_t bytes) {
    receive(peer);
    send(peer, bytes);
  }
  void shift(std::int64_t distance, std::int64_t bytes) {
    receive(wrap(me_ - distance));
    send(wrap(me_ + distance), bytes);
  }
  void pass(std::int64_t from, std::int64_t to, std::int64_t bytes) {
    if (me_ == from) send(to, bytes);
    if (me_ == to) receive(from);
  }

  template <typename Blocks>
  void tree_edge(std::int64_t distance, bool downwards, const Blocks& blocks) {
    const std::int64_t parent = me_ & -(2 * distance);
    const std::int64_t child = parent + distance;
    if (child >= size_ || (me_ != parent && me_ != child)) return;
    const std::int64_t bytes = blocks(child, std::min(distance, size_ - child));
    pass(downwards ? parent : child, downwards ? child : parent, bytes);
  }

  Round& round_;
  std::int64_t index_;
  std::int64_t size_;
  std::int64_t origin_;
  std::int64_t me_;
  std::int64_t core_size_;
  std::int64_t surplus_;
};

}  // namespace hopcast
