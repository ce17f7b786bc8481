// Events grouped by window of time, in the hierarchical timing wheel of Varghese and Lauck.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <deque>
#include <utility>
#include <vector>

#include "replay/native/time.hpp"

namespace hopcast {

inline constexpr std::uint64_t kNoWindow = UINT64_MAX;

template <typename Event>
class TimingWheel {
 public:
  explicit TimingWheel(Duration longest_window)
      : per_picosecond_((std::uint64_t{1} << 63U) / longest_window.count() + 1) {}

  // Than the window that was taken last.
  [[nodiscard]] bool is_later(Instant time) const { return window_of(time) > window_; }

  // An event goes in the wheel of the highest digit in which its window differs from the present.
  [[gnu::always_inline]] Event& slot_for(Instant time) {
    const std::uint64_t window = window_of(time);
    std::size_t index = window % kSlots;
    if ((window ^ window_) >= kSlots) [[unlikely]] {
      const int level = (std::bit_width(window ^ window_) - 1) / kSlotBits;
      index = level * kSlots + (window >> (level * kSlotBits)) % kSlots;
    }
    Slot& slot = slots_[index];
    if (slot.next == slot.end) extend(index);
    return *slot.next++;
  }

  // No event is in an earlier one.
  [[nodiscard]] std::uint64_t next_window() const {
    if (filled_words_[0] != 0) [[likely]]
      return first_window(0);
    const int level = lowest_level();
    return level == kLevels ? kNoWindow : first_window(level);
  }

  // Whether a window up to `last` has events. The present does not move beyond `last`.
  [[gnu::always_inline]] bool has_events_by(std::uint64_t last) {
    return (filled_words_[0] != 0 || cascade(last)) && first_window(0) <= last;
  }

  // After that, gives the next window's events to `take(first, count)`, a few at a time.
  template <typename Take>
  [[gnu::always_inline]] void take_next(const Take& take) {
    empty(turn(0), take);
  }

 private:
  static constexpr int kSlotBits = 12;
  static constexpr std::size_t kSlots = 1U << kSlotBits;
  static constexpr int kLevels = (64 + kSlotBits - 1) / kSlotBits;
  static constexpr std::size_t kChunk = 48;

  struct Chunk {
    Chunk* next;
    std::array<Event, kChunk> events;
  };

  struct Slot {
    Event* next = nullptr;
    Event* end = nullptr;
    Chunk* first = nullptr;
    Chunk* last = nullptr;
  };

  [[nodiscard]] std::uint64_t window_of(Instant time) const {
    const auto doubled = 2 * static_cast<std::uint64_t>(time.time_since_epoch().count());
    return static_cast<__uint128_t>(doubled) * per_picosecond_ >> 64U;
  }

  // Emptied chunks are reused at once, while they are still in the cache.
  [[gnu::always_inline]] void extend(std::size_t index) {
    if (spare_ == nullptr) [[unlikely]]
      allocate();
    Chunk* chunk = std::exchange(spare_, spare_->next);
    Slot& slot = slots_[index];
    (slot.first == nullptr ? slot.first : slot.last->next) = chunk;
    slot.last = chunk;
    slot.next = chunk->events.data();
    slot.end = slot.next + kChunk;
    filled_[index / 64] |= std::uint64_t{1} << (index % 64);
    filled_words_[index / kSlots] |= std::uint64_t{1} << (index / 64 % 64);
  }

  [[gnu::noinline]] void allocate() { spare_ = &chunks_.emplace_back(); }

  [[nodiscard]] int lowest_level() const {
    return static_cast<int>(std::ranges::find_if(filled_words_, std::identity()) -
                            filled_words_.begin());
  }

  [[nodiscard]] std::size_t first_digit(int level) const {
    const int word = std::countr_zero(filled_words_[level]);
    return word * 64 + std::countr_zero(filled_[level * 64 + word]);
  }

  // Where the first filled slot of a level begins.
  [[nodiscard]] std::uint64_t first_window(int level) const {
    const int low_bits = level * kSlotBits;
    return ((window_ >> low_bits) / kSlots * kSlots + first_digit(level)) << low_bits;
  }

  // Moves the present to the first filled slot of a level, and takes that slot out.
  [[gnu::always_inline]] Slot turn(int level) {
    const std::size_t digit = first_digit(level);
    window_ = first_window(level);
    std::uint64_t& words = filled_words_[level];
    std::uint64_t& word = filled_[level * 64 + digit / 64];
    word &= word - 1;
    words &= words - (word == 0 ? 1 : 0);
    return std::exchange(slots_[level * kSlots + digit], {});
  }

  template <typename Take>
  [[gnu::always_inline]] void empty(const Slot& slot, const Take& take) {
    for (Chunk* chunk = slot.first;;) {
      const bool last = chunk == slot.last;
      take(chunk->events.data(), last ? slot.next - chunk->events.data() : kChunk);
      Chunk* next = std::exchange(chunk->next, spare_);
      spare_ = std::exchange(chunk, next);
      if (last) return;
    }
  }

  // Spreads later events over the wheels below, until the lowest has some.
  [[gnu::noinline]] bool cascade(std::uint64_t last) {
    while (filled_words_[0] == 0) {
      const int level = lowest_level();
      if (level == kLevels || first_window(level) > last) return false;
      empty(turn(level), [this](const Event* events, std::size_t count) {
        for (std::size_t i = 0; i < count; ++i) slot_for(events[i].time) = events[i];
      });
    }
    return true;
  }

  std::uint64_t per_picosecond_;  // windows, in units of 2^-63 and rounded up
  std::uint64_t window_ = 0;
  Chunk* spare_ = nullptr;
  std::array<std::uint64_t, kLevels> filled_words_{};
  std::array<std::uint64_t, kLevels * kSlots / 64> filled_{};
  std::vector<Slot> slots_{kLevels * kSlots};
  std::deque<Chunk> chunks_;
};

}  // namespace hopcast
