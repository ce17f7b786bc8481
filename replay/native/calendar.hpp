// The packet model's event queue.
//
// Time is cut into windows no longer than the shortest latency, so nothing that happens at one
// place (a port, or a few that act together) can reach another within a window. Events therefore
// need sorting only among those of one place in one window, which are few.
#pragma once

#include <stdexcept>

#include "hopcast/native/huge_pages.hpp"
#include "replay/native/timing_wheel.hpp"

namespace hopcast {

using Place = std::uint32_t;

// An `Event` has a `time`, a `place`, and an `order` that breaks ties. `stamps(event)` is a word of
// the calendar's own for that place, zero at first, best kept beside the place's other state.
template <typename Event, typename Stamps>
class Calendar {
 public:
  Calendar(Duration lookahead, Stamps stamps)
      : lookahead_(lookahead), wheel_(lookahead), stamps_(stamps) {}

  // Within the present window, only to the place in hand.
  // It takes the event's fields, so that the event is built in its place and not copied there.
  template <typename... Fields>
  [[gnu::always_inline]] void post(Instant time, Fields... fields) {
    if (wheel_.is_later(time)) [[likely]] {
      new (&wheel_.slot_for(time)) Event{time, fields...};
    } else {
      post_in_this_window({time, fields...});
    }
  }

  // For an event that is at least the lookahead away; to be filled in.
  [[gnu::always_inline]] Event& post_ahead(Instant time) { return wheel_.slot_for(time); }

  // No place has an earlier event still to come.
  [[nodiscard]] Instant settled_until() const {
    return batch_[in_hand_ == 0 ? count_ : in_hand_].time - lookahead_;
  }

  [[nodiscard]] std::uint64_t next_window() const { return wheel_.next_window(); }

  // Handles the events of the next window. False if there is none up to `last`. Where their places
  // cannot all stay in the cache, `foresee` is first shown two events to come: a far one and a near
  // one.
  template <typename Handler, typename Foresee>
  [[gnu::always_inline]] bool advance(std::uint64_t last, const Handler& handle,
                                      const Foresee& foresee) {
    if (!wheel_.has_events_by(last)) return false;
    base_ += count_;
    count_ = 0;
    tangled_ = false;
    wheel_.take_next([this](const Event* events, std::size_t count) { admit(events, count); });
    if (tangled_) [[unlikely]]
      sort_all();
    const std::uint32_t foreseen = count_ > kFewEvents ? count_ - 2 * kForesight : 0;
    while (in_hand_ < count_) {
      if (in_hand_ < foreseen) [[unlikely]]
        foresee(batch_[in_hand_ + 2 * kForesight], batch_[in_hand_ + kForesight]);
      handle(batch_[++in_hand_]);
    }
    in_hand_ = 0;
    return true;
  }

 private:
  static constexpr int kMostSwaps = 24;
  static constexpr std::uint32_t kFewEvents = 1024;
  static constexpr std::uint32_t kForesight = 8;

  static bool before(const Event& a, const Event& b) {
    const auto key = [](const Event& event) {
      return static_cast<__int128_t>(event.time.time_since_epoch().count()) << 64 | event.order;
    };
    return key(a) < key(b);
  }

  // Chains each event to the one before it at its place, and keeps each chain in order.
  [[gnu::always_inline]] void admit(const Event* events, std::size_t count) {
    if (count_ + count >= batch_.size()) [[unlikely]]
      grow(count_ + count);
    Event* batch = batch_.data();
    std::uint32_t* earlier = earlier_.data();
    const std::uint64_t base = base_;
    std::uint32_t at = count_;
    for (const Event* event = events; event < events + count; ++event) {
      batch[++at] = *event;
      earlier[at] = std::max(std::exchange(stamps_(*event), base + at), base) - base;
      if (before(*event, batch[earlier[at]])) [[unlikely]]
        settle(at);
    }
    count_ = at;
  }

  [[gnu::noinline]] void settle(std::uint32_t at) {
    const Event event = batch_[at];
    for (int swaps = 0; earlier_[at] > in_hand_ && before(event, batch_[earlier_[at]]); ++swaps) {
      tangled_ |= swaps == kMostSwaps;
      if (tangled_ && in_hand_ == 0) break;
      batch_[at] = batch_[earlier_[at]];
      at = earlier_[at];
    }
    batch_[at] = event;
  }

  [[gnu::noinline]] void sort_all() {
    std::vector<Event> events(batch_.begin() + 1, batch_.begin() + 1 + count_);
    std::sort(events.begin(), events.end(), before);
    base_ += std::exchange(count_, 0);
    admit(events.data(), events.size());
  }

  [[gnu::noinline]] void post_in_this_window(const Event& event) {
    if (in_hand_ == 0) {
      wheel_.slot_for(event.time) = event;
      return;
    }
    if (event.place != batch_[in_hand_].place || event.time < batch_[in_hand_].time)
      throw std::logic_error("an event was posted in the past");
    admit(&event, 1);
  }

  [[gnu::noinline]] void grow(std::size_t count) {
    if (count >= UINT32_MAX / 2) throw std::bad_alloc();
    // The event in hand must stay where it is.
    if (in_hand_ > 0 && std::exchange(outgrown_by_, base_ + in_hand_) != base_ + in_hand_)
      outgrown_ = std::exchange(batch_, auto(batch_));
    batch_.resize(count + count / 4 + 64);
    earlier_.resize(batch_.size());
  }

  Duration lookahead_;
  TimingWheel<Event> wheel_;
  Stamps stamps_;
  LargeVector<Event> batch_;  // from 1 on; entry 0 comes before any event
  LargeVector<Event> outgrown_;
  std::uint64_t outgrown_by_ = 0;  // the stamp of the event that was in hand
  std::vector<std::uint32_t> earlier_;
  std::uint64_t base_ = 0;  // events before this window; a stamp is that plus an index
  std::uint32_t count_ = 0;
  std::uint32_t in_hand_ = 0;
  bool tangled_ = false;  // sorting by swaps would take too long
};

}  // namespace hopcast
