// Simulated time, in whole picoseconds.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>

namespace hopcast {

using Duration = std::chrono::duration<std::int64_t, std::pico>;

struct SimulatedClock {
  using duration = Duration;
};
using Instant = std::chrono::time_point<SimulatedClock>;

inline constexpr Instant kNever = Instant::max();

// 53 days. Staying under it leaves room to add any one duration without overflow.
inline constexpr Instant kEndOfTime{Duration{std::int64_t{1} << 62}};

// Compilers make a branch of std::max here, and no processor can predict it.
inline Instant later(Instant a, Instant b) {
  return __builtin_expect_with_probability(a < b, 1, 0.5) ? b : a;
}

inline double picoseconds(Duration time) { return static_cast<double>(time.count()); }

inline Duration from_seconds(double seconds) { return Duration(std::llround(seconds * 1e12)); }

// The time that a channel takes over its bytes, rounded up so that it never beats its bandwidth.
class Rate {
 public:
  explicit Rate(double bytes_per_second)
      : scaled_picoseconds_(
            static_cast<std::uint64_t>(std::ldexp(1e12 / bytes_per_second, kShift))) {}

  [[nodiscard]] Duration time_for(std::int64_t bytes) const {
    constexpr auto kLongest = static_cast<__uint128_t>(kEndOfTime.time_since_epoch().count() / 2);
    return Duration{static_cast<std::int64_t>(std::min(picoseconds(bytes), kLongest))};
  }

  // The same; no packet is long enough to overflow.
  [[nodiscard]] Duration time_for_packet(std::uint32_t bytes) const {
    return Duration{static_cast<std::int64_t>(picoseconds(bytes))};
  }

  bool operator==(const Rate&) const = default;

  [[nodiscard]] bool slower_than(const Rate& other) const {
    return scaled_picoseconds_ > other.scaled_picoseconds_;
  }

 private:
  static constexpr int kShift = 24;

  [[nodiscard]] __uint128_t picoseconds(std::uint64_t bytes) const {
    return (static_cast<__uint128_t>(bytes) * scaled_picoseconds_ + ((1U << kShift) - 1)) >> kShift;
  }

  std::uint64_t scaled_picoseconds_;
};

}  // namespace hopcast
