// The packet model's event queue.
//
// Time is cut into windows no longer than the shortest latency, so nothing that happens at one
// place (a switch or a node) can reach another within a window. Events therefore need sorting
// only among those of one place in one window, which are few; the windows themselves sit in a
// hierarchical timing wheel.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <stdexcept>
#include <utility>
#include <vector>

#include "replay/native/pool.hpp"
#include "replay/native/time.hpp"

namespace hopcast {

using Place = std::uint32_t;

struct Event {
  Instant time;
  Place place;
  Handle subject;
};

// `Subjects` breaks a tie in time between two of them, and fetches one into the cache.
template <typename Subjects>
class Calendar {
 public:
  Calendar(std::size_t places, Duration lookahead, Subjects subjects)
      : shift_(std::bit_width(static_cast<std::uint64_t>(lookahead.count())) - 1),
        last_at_(places),
        subjects_(subjects) {}

  [[gnu::always_inline]] void post(Event event) {
    const std::uint64_t window = window_of(event);
    if (window > window_) [[likely]] {
      file(event, window);
    } else {
      post_in_this_window(event, window);
    }
  }

  // Handles the events of the next window and returns how many there were.
  template <typename Handler>
  std::size_t advance(const Handler& handle) {
    if (!take_next_window()) return 0;
    // Chain each place's events together, from its last to its first.
    // The places are listed without a branch, which could not be predicted.
    if (previous_.size() <= batch_.size()) {
      previous_.resize(batch_.size() + 1);
      places_.resize(batch_.size() + 1);
    }
    std::size_t places = 0;
    for (std::uint32_t i = 0; i < batch_.size(); ++i) {
      subjects_.prefetch(batch_[i].subject);
      const std::uint32_t previous = std::exchange(last_at_[batch_[i].place], i + 1);
      previous_[i + 1] = previous;
      places_[places] = batch_[i].place;
      places += previous == 0 ? 1 : 0;
    }
    for (std::size_t i = 0; i < places; ++i) {
      place_ = places_[i];
      for (std::uint32_t at = std::exchange(last_at_[place_], 0); at != 0; at = previous_[at])
        agenda_.push_back(batch_[at - 1]);
      sort_agenda();
      while (!agenda_.empty()) {
        const Event event = agenda_.back();
        agenda_.pop_back();
        now_ = event.time;
        handle(event);
      }
    }
    place_ = kNowhere;
    return batch_.size();
  }

 private:
  static constexpr int kSlotBits = 10;
  static constexpr std::size_t kSlots = 1U << kSlotBits;
  static constexpr int kLevels = (64 + kSlotBits - 1) / kSlotBits;
  static constexpr std::size_t kFewEvents = 32;
  static constexpr Place kNowhere = UINT32_MAX;

  struct Wheel {
    std::array<std::vector<Event>, kSlots> slots;
    std::array<std::uint64_t, kSlots / 64> filled{};
    std::uint64_t filled_words = 0;
  };

  [[nodiscard]] auto later() const {
    return [this](const Event& a, const Event& b) {
      return a.time != b.time ? a.time > b.time : subjects_.precedes(b.subject, a.subject);
    };
  }

  // A place has few events, and they were mostly posted in order.
  void sort_agenda() {
    if (agenda_.size() > kFewEvents) return std::sort(agenda_.begin(), agenda_.end(), later());
    for (std::size_t i = 1; i < agenda_.size(); ++i) {
      for (std::size_t at = i; at > 0 && later()(agenda_[at], agenda_[at - 1]); --at)
        std::swap(agenda_[at], agenda_[at - 1]);
    }
  }

  [[nodiscard]] std::uint64_t window_of(const Event& event) const {
    return static_cast<std::uint64_t>(event.time.time_since_epoch().count()) >> shift_;
  }

  [[gnu::noinline]] void post_in_this_window(Event event, std::uint64_t window) {
    if (window < window_ || (event.place == place_ && event.time < now_)) {
      throw std::logic_error("an event was posted in the past");
    }
    if (event.place == place_) {
      agenda_.insert(std::ranges::upper_bound(agenda_, event, later()), event);
    } else {
      file(event, window);
    }
  }

  // An event goes in the wheel of the highest digit in which its window differs from the present.
  [[gnu::always_inline]] void file(Event event, std::uint64_t window) {
    const std::uint64_t difference = window ^ window_;
    const int level = difference < kSlots ? 0 : (std::bit_width(difference) - 1) / kSlotBits;
    const std::size_t index = (window >> (level * kSlotBits)) % kSlots;
    Wheel& wheel = wheels_[level];
    std::vector<Event>& slot = wheel.slots[index];
    if (slot.empty()) {
      wheel.filled[index / 64] |= std::uint64_t{1} << (index % 64);
      wheel.filled_words |= std::uint64_t{1} << (index / 64);
      if (!spare_.empty()) {
        slot = std::move(spare_.back());
        spare_.pop_back();
      }
    }
    slot.emplace_back() = event;
  }

  // Emptied buffers are reused at once, while they are still in the cache.
  [[gnu::noinline]] bool take_next_window() {
    for (int level = 0; level < kLevels;) {
      Wheel& wheel = wheels_[level];
      if (wheel.filled_words == 0) {
        ++level;
        continue;
      }
      const int word = std::countr_zero(wheel.filled_words);
      const std::size_t index = word * 64 + std::countr_zero(wheel.filled[word]);
      wheel.filled[word] &= wheel.filled[word] - 1;
      if (wheel.filled[word] == 0) wheel.filled_words &= wheel.filled_words - 1;
      batch_.clear();
      if (batch_.capacity() > 0) spare_.push_back(std::move(batch_));
      batch_ = std::exchange(wheel.slots[index], {});
      const int low_bits = level * kSlotBits;
      window_ = ((window_ >> low_bits) / kSlots * kSlots + index) << low_bits;
      if (level == 0) return true;
      for (const Event& event : batch_) file(event, window_of(event));
      level = 0;
    }
    return false;
  }

  int shift_;
  std::uint64_t window_ = 0;
  Place place_ = kNowhere;
  Instant now_;
  std::vector<Wheel> wheels_{kLevels};
  std::vector<std::vector<Event>> spare_;
  std::vector<Event> batch_;
  std::vector<std::uint32_t> previous_;
  std::vector<Place> places_;
  ZeroedArray<std::uint32_t> last_at_;
  std::vector<Event> agenda_;  // of the place in hand, latest first
  Subjects subjects_;
};

}  // namespace hopcast
