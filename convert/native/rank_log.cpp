#include "convert/native/rank_log.hpp"

#include <utility>

#include "hopcast/native/expression_pool.hpp"

namespace hopcast {
namespace {

// Lays a folded sequence out as nodes, and deals each call and trip count to its node.
class Unfolder {
 public:
  Unfolder(const Folded& folded, const std::vector<Call>& kinds, FoldedRank& rank)
      : folded_(folded), kinds_(kinds), rank_(rank), trips_used_(folded.loops.size()) {
    lay_out(folded.top);
  }

  void deal(std::span<const std::uint32_t> calls) {
    calls_ = calls.begin();
    deal(0, rank_.nodes.size());
    for (FoldedRank::Step& node : rank_.nodes) {
      node.cycle.resize(shortest_period(node.cycle));
      node.cycle.shrink_to_fit();
    }
  }

 private:
  void lay_out(const std::vector<Symbol>& body) {
    for (const Symbol symbol : body) {
      const std::size_t node = rank_.nodes.size();
      symbols_.push_back(symbol);
      if (symbol < kinds_.size()) {
        rank_.nodes.push_back({kinds_[symbol].action, kinds_[symbol].site, 0, {}});
      } else {
        rank_.nodes.push_back({Action::loop, -1, 0, {}});
        lay_out(folded_.loops[symbol - kinds_.size()].body);
        rank_.nodes[node].body = static_cast<std::int64_t>(rank_.nodes.size() - node - 1);
      }
    }
  }

  void deal(std::size_t first, std::size_t end) {
    for (std::size_t id = first; id < end; id += 1 + rank_.nodes[id].body) {
      FoldedRank::Step& node = rank_.nodes[id];
      if (node.action != Action::loop) {
        node.cycle.push_back(*calls_++);
        continue;
      }
      const std::size_t loop = symbols_[id] - kinds_.size();
      const std::int64_t trips = folded_.loops[loop].trips[trips_used_[loop]++];
      node.cycle.push_back(trips);
      for (std::int64_t trip = 0; trip < trips; ++trip) deal(id + 1, id + 1 + node.body);
    }
  }

  const Folded& folded_;
  const std::vector<Call>& kinds_;
  FoldedRank& rank_;
  std::vector<Symbol> symbols_;
  std::vector<std::size_t> trips_used_;
  std::span<const std::uint32_t>::iterator calls_;
};

}  // namespace

// Independent products, which the processor overlaps; a chain of them would be the bottleneck.
std::size_t RankLog::CallHash::operator()(const Call& call) const {
  static constexpr auto kWeights = [] {
    std::array<std::uint64_t, kFieldCount> weights{};
    for (std::size_t field = 0; field < kFieldCount; ++field) weights[field] = hash_of(field) | 1U;
    return weights;
  }();
  std::uint64_t sum = 0;
  for (std::size_t field = 0; field < kFieldCount; ++field) {
    sum += static_cast<std::uint64_t>(call.values[field]) * kWeights[field];
  }
  return mix(sum, static_cast<std::uint64_t>(call.site));
}

std::size_t RankLog::append(Call call, bool quiet) {
  gaps_.push_back(std::exchange(call[Field::gap], 0));
  durations_.push_back(std::exchange(call[Field::duration], 0));
  sequence_.push_back(calls_(call));
  quiet_.push_back(quiet);
  return sequence_.size() - 1;
}

FoldedRank RankLog::fold() && {
  // Only the site and the action make up a call's symbol, so varying sizes or peers fold too.
  Interner<Call, CallHash> kinds;
  std::vector<Symbol> symbol_of_call;
  for (const Call& call : calls_.values()) {
    symbol_of_call.push_back(kinds({.action = call.action, .site = call.site}));
  }
  std::vector<Symbol> symbols(sequence_.size());
  for (std::size_t i = 0; i < symbols.size(); ++i) symbols[i] = symbol_of_call[sequence_[i]];
  const Folded folded =
      hopcast::fold(std::move(symbols), std::move(quiet_), static_cast<Symbol>(kinds.size()));

  FoldedRank rank;
  Unfolder(folded, kinds.values(), rank).deal(sequence_);
  rank.calls = calls_.values();
  rank.lists = lists_.values();
  rank.gaps = std::move(gaps_);
  rank.durations = std::move(durations_);
  return rank;
}

}  // namespace hopcast
