// A block of a long integer column, as planes of bytes so that zstd can compress each plane alone.
#pragma once

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "hopcast/native/columns.hpp"

namespace hopcast {

struct PackedBlock {
  std::int64_t length = 0;
  std::int64_t base = 0;
  std::vector<std::uint8_t> planes;
};

// `values` must not be empty.
inline PackedBlock pack(ValueSpan values) {
  const auto [least, most] = std::ranges::minmax(values);
  const auto base = static_cast<std::uint64_t>(least);
  const std::size_t width = (std::bit_width(static_cast<std::uint64_t>(most) - base) + 7) / 8;
  PackedBlock block{std::ssize(values), least, std::vector<std::uint8_t>(width * values.size())};
  std::uint8_t* byte = block.planes.data();
  for (std::size_t plane = 0; plane < width; ++plane) {
    for (const std::int64_t value : values) {
      *byte++ = static_cast<std::uint8_t>((static_cast<std::uint64_t>(value) - base) >> 8 * plane);
    }
  }
  return block;
}

// Adds a block's values to the end of `values`.
inline void unpack(std::size_t length, std::int64_t base, std::span<const std::uint8_t> planes,
                   Values& values) {
  if (length == 0 || planes.size() % length != 0 || planes.size() / length > sizeof base)
    throw std::invalid_argument("a block's planes do not fit its length");
  values.resize(values.size() + length, base);
  const std::span block = std::span(values).last(length);
  for (unsigned shift = 0; !planes.empty(); shift += 8, planes = planes.subspan(length)) {
    for (std::size_t i = 0; i < length; ++i)
      block[i] = static_cast<std::int64_t>(block[i] + (std::uint64_t{planes[i]} << shift));
  }
}

}  // namespace hopcast
