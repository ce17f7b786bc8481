#include "replay/native/collectives.hpp"

#include "replay/native/algorithms.hpp"

namespace hopcast {
namespace {

// MPICH's default thresholds, in bytes unless named otherwise.
constexpr std::int64_t kShortBroadcast = 12288;
constexpr std::int64_t kLongVector = 524288;  // broadcast, allgather and reduce-scatter
constexpr std::int64_t kFewRanks = 8;
constexpr std::int64_t kShortReduction = 2048;
constexpr std::int64_t kShortAllgather = 81920;
constexpr std::int64_t kShortAlltoall = 256;
constexpr std::int64_t kMediumAlltoall = 32768;
constexpr std::int64_t kAlltoallWidth = 32;

// MPICH splits a reduction only if each rank gets an element; a trace keeps bytes, not elements.
constexpr std::int64_t kAssumedElement = 8;

using Order = Stages::Order;

bool is_power_of_two(Rank size) { return std::has_single_bit(static_cast<std::uint32_t>(size)); }

auto whole(std::int64_t bytes) {
  return [bytes](auto... /*anywhere*/) { return bytes; };
}

// Equal blocks, or those of the call's sparse list, which is sorted by rank.
auto blocks_of(const Collective& c) {
  return [&c](std::int64_t first, std::int64_t count) {
    if (c.incoming.empty()) return count * c.bytes;
    std::size_t low = 0;
    for (std::size_t high = c.incoming.size() / 2; low < high;) {
      const std::size_t middle = (low + high) / 2;
      if (c.incoming[2 * middle] < first) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    std::int64_t sum = 0;
    for (std::size_t i = 2 * low; i < c.incoming.size() && c.incoming[i] < first + count; i += 2) {
      sum += c.incoming[i + 1];
    }
    return sum;
  };
}

bool broadcast(const Collective& c, Stages& stages) {
  if (c.bytes < kShortBroadcast || c.size < kFewRanks) return stages.binomial_down(whole(c.bytes));
  const auto pieces = [&c](std::int64_t first, std::int64_t count) {
    const std::int64_t piece = (c.bytes + c.size - 1) / c.size;
    return std::min(c.bytes, (first + count) * piece) - std::min(c.bytes, first * piece);
  };
  const bool doubles = c.bytes < kLongVector && is_power_of_two(c.size);
  return stages.binomial_down(pieces) ||
         (doubles ? stages.recursive_doubling(pieces) : stages.ring(pieces));
}

bool splits_reduction(const Collective& c) {
  return c.bytes > kShortReduction &&
         c.bytes / kAssumedElement >= std::bit_floor(static_cast<std::uint32_t>(c.size));
}

auto halves(std::int64_t bytes) {
  return [bytes](std::int64_t distance) { return (bytes + 2 * distance - 1) / (2 * distance); };
}

bool reduce(const Collective& c, std::int64_t index, Round& round) {
  if (!splits_reduction(c))
    return Stages(c, index, round, std::max(c.root, 0)).binomial_up(whole(c.bytes));
  // Where ranks are folded, the first of the core is the second of all.
  const Rank origin = (c.root + c.size - (is_power_of_two(c.size) ? 0 : 1)) % c.size;
  Stages stages(c, index, round, origin);
  return stages.fold_in(c.bytes) || stages.butterfly(Order::near_first, halves(c.bytes)) ||
         stages.core_gather(halves(c.bytes));
}

// Recursive doubling, or Rabenseifner's reduce-scatter and allgather.
bool allreduce(const Collective& c, Stages& stages) {
  return stages.fold_in(c.bytes) ||
         (splits_reduction(c) ? stages.butterfly(Order::near_first, halves(c.bytes)) ||
                                    stages.butterfly(Order::far_first, halves(c.bytes))
                              : stages.butterfly(Order::near_first, whole(c.bytes))) ||
         stages.fold_out(whole(c.bytes));
}

bool allgather(const Collective& c, Stages& stages) {
  const auto blocks = blocks_of(c);
  if (c.total < kLongVector && is_power_of_two(c.size)) return stages.recursive_doubling(blocks);
  return c.total < kShortAllgather ? stages.bruck_allgather(blocks) : stages.ring(blocks);
}

bool alltoall(const Collective& c, Stages& stages) {
  if (c.bytes <= kShortAlltoall && c.size >= kFewRanks) return stages.bruck_alltoall(c.bytes);
  if (c.bytes <= kMediumAlltoall) return stages.shifts(kAlltoallWidth, whole(c.bytes));
  return is_power_of_two(c.size) ? stages.pairwise(c.bytes) : stages.shifts(1, whole(c.bytes));
}

bool reduce_scatter(const Collective& c, Stages& stages) {
  const auto blocks = blocks_of(c);
  if (c.total >= kLongVector) return stages.shifts(1, blocks);
  const auto half = [&](std::int64_t distance) { return stages.partners_half(distance, blocks); };
  return stages.fold_in(c.total) || stages.butterfly(Order::far_first, half) ||
         stages.fold_out(blocks);
}

// Everything at once. Each rank starts with the peers after it, so they do not all hit rank 0.
void burst(const Collective& c, Round& round) {
  const bool copies_own = c.action != Action::neighbour_exchange && c.action != Action::signal;
  for (std::size_t i = 0; i < c.incoming.size(); i += 2) {
    if (!copies_own || c.incoming[i] != c.me)
      round.receives.push_back(static_cast<Rank>(c.incoming[i]));
  }
  for (std::size_t i = 0; i < c.outgoing.size(); i += 2) {
    if (!copies_own || c.outgoing[i] != c.me) {
      round.sends.push_back({static_cast<Rank>(c.outgoing[i]), c.outgoing[i + 1]});
    }
  }
  if (c.action == Action::alltoallv) {
    const auto first =
        std::ranges::find_if(round.sends, [&](const auto& send) { return send.peer > c.me; });
    std::rotate(round.sends.begin(), first, round.sends.end());
  }
  if (c.root < 0 || c.root == c.me || c.bytes == 0) return;
  if (c.action == Action::gatherv) round.sends.push_back({c.root, c.bytes});
  if (c.action == Action::scatterv) round.receives.push_back(c.root);
}

// Between the groups of an intercommunicator, data goes straight to where it is needed.
void across_groups(const Collective& c, Round& round) {
  const bool from_root = c.action == Action::broadcast || c.action == Action::scatter;
  const bool to_root = c.action == Action::reduce || c.action == Action::gather;
  const bool rooted = from_root || to_root;
  if (rooted && c.root < 0) return;
  Rank first = c.me < c.second_group ? c.second_group : 0;
  Rank end = c.me < c.second_group ? c.size : c.second_group;
  if (rooted && c.root != c.me) end = (first = c.root) + 1;
  const bool sends = !rooted || from_root == (c.root == c.me);
  for (Rank peer = first; peer < end; ++peer) {
    if (sends) round.sends.push_back({peer, c.bytes});
    if (!rooted || !sends) round.receives.push_back(peer);
  }
}

bool has_lists(Action action) {
  return action == Action::gatherv || action == Action::scatterv || action == Action::alltoallv ||
         action == Action::neighbour_exchange || action == Action::signal;
}

}  // namespace

Collective::Collective(const Trace& trace, Rank rank, const Call& call)
    : action(call.action),
      size(trace.communicator(call).size()),
      me(trace.own_index(call, rank)),
      root(static_cast<Rank>(call[Field::root])),
      second_group(trace.communicator(call).second_group()),
      bytes(call[Field::bytes]),
      outgoing(trace.blocks(call, Field::outgoing)),
      incoming(trace.blocks(call, Field::incoming)) {
  for (std::size_t i = 1; i < incoming.size(); i += 2) total += incoming[i];
  if (incoming.empty() &&
      (__builtin_mul_overflow(bytes, size, &total) || total > kMaxBytes * 1024)) {
    Trace::damaged("a collective's size is out of range");
  }
}

bool schedule(const Collective& c, std::int64_t index, Round& round) {
  round.sends.clear();
  round.receives.clear();
  if (has_lists(c.action) || c.second_group > 0) {
    if (index == 0) (has_lists(c.action) ? burst : across_groups)(c, round);
    return index == 0;
  }
  if (c.action == Action::barrier || c.action == Action::fence) {
    return Stages(c, index, round).dissemination();
  }
  if (c.total == 0) return false;
  Stages stages(c, index, round, std::max(c.root, 0));
  switch (c.action) {
    case Action::broadcast:
      return broadcast(c, stages);
    case Action::reduce:
      return reduce(c, index, round);
    case Action::allreduce:
      return allreduce(c, stages);
    case Action::scan:
      return stages.recursive_doubling(whole(c.bytes));
    case Action::gather:
      return stages.binomial_up(blocks_of(c));
    case Action::scatter:
      return stages.binomial_down(blocks_of(c));
    case Action::allgather:
    case Action::allgatherv:
      return allgather(c, stages);
    case Action::alltoall:
      return alltoall(c, stages);
    default:
      return reduce_scatter(c, stages);
  }
}

}  // namespace hopcast
