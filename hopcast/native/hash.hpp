#pragma once

#include <cstdint>
#include <span>

namespace hopcast {

// The finalizer of SplitMix64.
constexpr std::uint64_t mix(std::uint64_t state, std::uint64_t value) {
  std::uint64_t bits = (state ^ value) + 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31U);
}

template <typename... Values>
constexpr std::uint64_t hash_of(Values... values) {
  std::uint64_t state = 0;
  ((state = mix(state, static_cast<std::uint64_t>(values))), ...);
  return state;
}

// Hashes any contiguous container of integers; one multiplication an element.
struct SequenceHash {
  template <typename Sequence>
  std::size_t operator()(const Sequence& values) const {
    std::uint64_t state = values.size();
    for (const auto value : values) {
      state = (state + static_cast<std::uint64_t>(value)) * 0x9e3779b97f4a7c15U;
      state ^= state >> 32U;
    }
    return state;
  }
};

}  // namespace hopcast
