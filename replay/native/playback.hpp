// How an application's calls are read for replay, whichever engine runs them.
#pragma once

#include <memory>
#include <unordered_map>

#include "hopcast/native/cursor.hpp"
#include "replay/native/choices.hpp"
#include "replay/native/time.hpp"

namespace hopcast {

// Half of all time, so that adding it to a clock cannot overflow.
inline constexpr Duration kLongestDelay = kEndOfTime.time_since_epoch() / 2;

inline Duration scaled(Duration time, double factor) {
  if (factor == 1) return time;
  constexpr auto kLongest = static_cast<double>(kLongestDelay.count());
  return Duration(std::llround(std::min(static_cast<double>(time.count()) * factor, kLongest)));
}

// Of a one-sided access. Other calls have no use for the field, so the trace does not check it.
inline std::int64_t fetched_bytes(const Call& call) {
  const std::int64_t bytes = call[Field::receive_bytes];
  if (bytes < 0 || bytes >= kMaxBytes) Trace::damaged("the size of an access is out of range");
  return bytes;
}

struct WhatIfs;

// Which of a rank's stretches of computation, by the call that ends it.
struct Gap {
  Rank rank;
  std::int32_t site = -1;  // the set-up in the first step has neither a site nor a number
  std::int64_t call = -1;
};

Duration changed_computation(const WhatIfs& what_ifs, Duration computation, const Gap& gap);

struct Playback {
  Slice slice;
  double compute_scale = 1;
  bool with_io = true;
  bool recorded_order = false;  // of MPI_Waitany and its kin
  Choices choices;
  std::shared_ptr<const WhatIfs> what_ifs;  // null for none; PlayedCalls applies them

  [[nodiscard]] Cursor cursor(const Trace& trace, Rank rank) const {
    FieldSet unused = field_set(Field::trips);
    if (!trace.has_io() || !with_io) unused |= field_set(Field::duration);
    if (compute_scale == 0) unused |= field_set(Field::gap);
    return {trace, rank, slice, kAllFields & ~unused};
  }

  // No call separates the last of the set-up from the first step, so one gap holds both. What it
  // has beyond the second step's first gap is moved from the loop to the start-up.
  [[nodiscard]] Duration set_up_in_first_step(const Trace& trace, Rank rank, Phase wanted) const {
    if (slice.phase != wanted || slice.first_step != 0) return {};
    const Duration set_up = recorded_set_up(trace, rank);
    return what_ifs ? changed_computation(*what_ifs, set_up, {rank}) : set_up;
  }

  [[nodiscard]] Duration recorded_set_up(const Trace& trace, Rank rank) const {
    std::array<Call, 2> firsts;
    for (const std::int64_t step : {0, 1}) {
      if (!Cursor(trace, rank, {Phase::loop, step, step + 1}, field_set(Field::gap))
               .next(firsts[step]))
        return {};
    }
    return std::max(computation(firsts[0]) - computation(firsts[1]), Duration{});
  }

  [[nodiscard]] Duration computation(const Call& call) const {
    return scaled(std::chrono::nanoseconds(call[Field::gap]), compute_scale);
  }

  [[nodiscard]] Duration io_time(const Call& call) const {
    if (call.action != Action::io || !with_io) return {};
    return std::chrono::nanoseconds(call[Field::duration]);
  }

  // The time that passes before the call does anything on the network.
  [[nodiscard]] Duration delay(const Call& call) const { return computation(call) + io_time(call); }
};

bool shares_cores(const Playback& playback);

// Keeps the messages of collectives and epochs apart from the application's own, which have tags
// from zero up, and from each other. Non-blocking collectives may overlap, so each gets its own.
class InternalTags {
 public:
  std::int32_t operator()(Rank rank, const Call& call) {
    if (call.action == Action::signal) return call[Field::tag] == 0 ? -1 : -2;
    // MPI orders all collectives on a communicator alike on every rank.
    const std::int64_t key = call[Field::communicator] * kMaxRanks + rank;
    return call[Field::request] < 0 ? -3
                                    : -4 - static_cast<std::int32_t>(started_[key]++ % kInFlight);
  }

 private:
  static constexpr std::uint32_t kInFlight = 1 << 20;
  std::unordered_map<std::int64_t, std::uint32_t> started_;
};

}  // namespace hopcast
