#pragma once

#include <cstdint>

namespace hopcast {

// A 32-bit number that is divided by often. Multiplying by its reciprocal is exact,
// and several times as quick as dividing.
class Divisor {
 public:
  Divisor(std::uint32_t value = 1)  // NOLINT(google-explicit-constructor): it stands for the number
      : reciprocal_(value > 1 ? UINT64_MAX / value : UINT64_MAX), value_(value) {}

  operator std::uint32_t() const { return value_; }  // NOLINT(google-explicit-constructor)

  // Rounding the reciprocal down and the dividend up makes a divisor of one no special case.
  friend std::uint32_t operator/(std::uint32_t dividend, const Divisor& divisor) {
    const __uint128_t product = static_cast<__uint128_t>(divisor.reciprocal_) * (dividend + 1ULL);
    return static_cast<std::uint32_t>(product >> 64U);
  }
  friend std::uint32_t operator%(std::uint32_t dividend, const Divisor& divisor) {
    return dividend - dividend / divisor * divisor.value_;
  }

 private:
  std::uint64_t reciprocal_;
  std::uint32_t value_;
};

}  // namespace hopcast
