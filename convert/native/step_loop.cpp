#include "convert/native/step_loop.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include "hopcast/native/census.hpp"
#include "hopcast/native/cores.hpp"

namespace hopcast {
namespace {

// Checking a candidate takes a pass over the trace.
constexpr std::size_t kMostCandidates = 3;

// A short start-up loop is not the time-step loop of a run whose steps did not fold.
constexpr double kLeastShareOfCalls = 0.02;

struct Choice {
  NodeId node = -1;
  std::int64_t calls = 0;
};

// By trip count, the busiest outermost loop of one rank. Adds the rank's calls to `total`.
std::map<std::int64_t, Choice> outermost_loops(const Trace& trace, Rank rank, std::int64_t& total) {
  std::map<std::int64_t, Choice> loops;
  Cursor cursor(trace, rank, {}, 0, Loops::report);
  Choice current;
  std::int64_t trips = 0;
  for (Call call; cursor.next(call);) {
    if (current.node < 0 || cursor.node() >= trace.nodes()[current.node].end) {
      current = {cursor.node(), 0};
      trips = call.action == Action::loop ? call[Field::trips] : 0;
    }
    if (call.action == Action::loop) continue;
    ++total;
    // Set-up comes first, so of two loops that are about as busy, the later has the steps.
    if (trips >= 2 && 2 * ++current.calls > loops[trips].calls) loops[trips] = current;
  }
  return loops;
}

// One sum for the start-up and one for each step; the shutdown then balances too.
std::vector<std::uint64_t> imbalance_by_step(const Trace& trace, Rank rank, NodeId loop) {
  std::vector<std::uint64_t> sums(1);
  Cursor cursor(trace, rank, {}, kMatchingFields, Loops::report);
  for (Call call; cursor.next(call) && cursor.node() < trace.nodes()[loop].end;) {
    if (cursor.node() == loop + 1) sums.push_back(0);
    if (call.action != Action::loop) sums.back() += imbalance(trace, rank, call);
  }
  return sums;
}

bool steps_are_separate(const Trace& trace, const Values& loops, std::int64_t trips,
                        bool cut_short) {
  std::vector<std::uint64_t> unmatched(trips + 1);
  bool equal_trips = true;
  std::mutex lock;
  for_each_in_parallel(trace.ranks(), [&](Rank rank) {
    const auto loop = static_cast<NodeId>(loops[trace.rank(rank).program]);
    const std::vector<std::uint64_t> own = imbalance_by_step(trace, rank, loop);
    const std::lock_guard guard(lock);
    equal_trips &= std::ssize(own) == trips + 1;
    unmatched.resize(std::min(unmatched.size(), own.size()));
    for (std::size_t part = 0; part < unmatched.size(); ++part) unmatched[part] += own[part];
  });
  return (equal_trips || cut_short) &&
         std::ranges::all_of(unmatched, [](std::uint64_t sum) { return sum == 0; });
}

}  // namespace

Values find_step_loops(const Trace& trace, bool cut_short) {
  struct Candidate {
    std::int64_t trips = 0;
    std::int64_t calls = 0;
    Values loops;
  };
  std::map<std::int64_t, Candidate> by_trips;
  Candidate busiest;
  std::int64_t total = 0;
  for (Rank rank = 0; rank < trace.ranks(); ++rank) {
    if (trace.rank(rank).member > 0) continue;
    Choice best;
    for (const auto& [trips, choice] : outermost_loops(trace, rank, total)) {
      if (choice.calls > best.calls) best = choice;
      busiest.trips = std::max(busiest.trips, trips);
      Candidate& candidate = by_trips[trips];
      candidate.trips = trips;
      candidate.calls += choice.calls;
      candidate.loops.push_back(choice.node);
    }
    busiest.calls += best.calls;
    if (best.node >= 0) busiest.loops.push_back(best.node);
  }
  if (cut_short) by_trips[0] = busiest;
  std::vector<Candidate> candidates;
  for (auto& [trips, candidate] : by_trips) {
    if (candidate.loops.size() == trace.programs().size() &&
        static_cast<double>(candidate.calls) >= kLeastShareOfCalls * static_cast<double>(total)) {
      candidates.push_back(std::move(candidate));
    }
  }
  std::ranges::stable_sort(candidates, std::greater{}, &Candidate::calls);
  candidates.resize(std::min(candidates.size(), kMostCandidates));
  for (const Candidate& candidate : candidates) {
    if (2 * candidate.calls < candidates[0].calls) break;  // no steps are better than wrong ones
    if (steps_are_separate(trace, candidate.loops, candidate.trips, cut_short))
      return candidate.loops;
  }
  Values none(trace.programs().size(), -1);
  return none;
}

}  // namespace hopcast
