#include "hopcast/native/census.hpp"

#include <map>
#include <mutex>

#include "hopcast/native/cores.hpp"
#include "hopcast/native/hash.hpp"

namespace hopcast {
namespace {

void accumulate(std::int64_t& total, std::int64_t value, std::int64_t weight) {
  if (__builtin_mul_overflow(value, weight, &value) ||
      __builtin_add_overflow(total, value, &total)) {
    refuse("the trace holds more than 2^63 calls or bytes");
  }
}

}  // namespace

std::uint64_t imbalance(const Trace& trace, Rank rank, const Call& call) {
  const std::int64_t communicator = call[Field::communicator];
  if (is_collective(call.action)) {
    // Each member cancels the one before it.
    const Rank index = trace.own_index(call, rank);
    const Rank next = index + 1 == trace.communicator(call).size() ? 0 : index + 1;
    return hash_of(communicator, call.action, index) - hash_of(communicator, call.action, next);
  }
  std::uint64_t sum = 0;
  if (call[Field::destination] >= 0) {
    sum += hash_of(communicator, rank, trace.peer(call, Field::destination), call[Field::tag]);
  }
  if (call.receives()) {
    sum -= hash_of(communicator, trace.peer(call, Field::source), rank, call[Field::receive_tag]);
  }
  return sum;
}

Census take_census(const Trace& trace, const Slice& slice) {
  Census all;
  std::uint64_t all_unmatched = 0;
  std::mutex lock;
  for_each_in_parallel(trace.ranks(), [&](Rank rank) {
    Census census;
    std::uint64_t unmatched = 0;
    Cursor cursor(trace, rank, slice, kMatchingFields | field_set(Field::bytes), Loops::collapse);
    for (Call call; cursor.next(call);) {
      const std::int64_t weight = cursor.weight();
      accumulate(census.calls, 1, weight);
      if (is_collective(call.action)) census.collectives += weight;
      if (call[Field::destination] >= 0) {
        census.messages += weight;
        accumulate(census.bytes, call[Field::bytes], weight);
      }
      unmatched += imbalance(trace, rank, call) * weight;
    }
    const std::lock_guard guard(lock);
    for (const auto total :
         {&Census::calls, &Census::collectives, &Census::messages, &Census::bytes})
      accumulate(all.*total, census.*total, 1);
    all_unmatched += unmatched;
  });
  all.balanced = all_unmatched == 0;
  return all;
}

std::int64_t count_steps(const Trace& trace) {
  std::int64_t fewest = INT64_MAX;
  for (Rank rank = 0; rank < trace.ranks(); ++rank) {
    const NodeId loop = trace.programs()[trace.rank(rank).program].step_loop;
    if (loop < 0) return 0;
    const ExpressionId trips =
        trace.nodes()[loop].expressions[static_cast<std::size_t>(Field::trips)];
    fewest =
        std::min(fewest, trips < 0 ? 0 : trace.evaluate(trips, {rank, trace.rank(rank).member}));
  }
  return fewest;
}

Columns count_pairs(const Trace& trace, const Slice& slice) {
  constexpr FieldSet kWanted = field_set(Field::communicator, Field::destination, Field::bytes);
  Values sources;
  Values destinations;
  Values messages;
  Values bytes;
  for (Rank rank = 0; rank < trace.ranks(); ++rank) {
    std::map<Rank, std::pair<std::int64_t, std::int64_t>> traffic;
    Cursor cursor(trace, rank, slice, kWanted, Loops::collapse);
    for (Call call; cursor.next(call);) {
      if (call[Field::destination] < 0) continue;
      auto& [count, volume] = traffic[trace.peer(call, Field::destination)];
      accumulate(count, 1, cursor.weight());
      accumulate(volume, call[Field::bytes], cursor.weight());
    }
    for (const auto& [destination, totals] : traffic) {
      sources.push_back(rank);
      destinations.push_back(destination);
      messages.push_back(totals.first);
      bytes.push_back(totals.second);
    }
  }
  return {{"source", std::move(sources)},
          {"destination", std::move(destinations)},
          {"messages", std::move(messages)},
          {"bytes", std::move(bytes)}};
}

}  // namespace hopcast
