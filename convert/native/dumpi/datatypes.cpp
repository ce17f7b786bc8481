#include "convert/native/dumpi/datatypes.hpp"

#include <numeric>

#include "hopcast/native/call.hpp"

namespace hopcast::dumpi {
namespace {

constexpr std::int64_t kUnknown = Datatypes::kUnknown;

std::int64_t product(std::int64_t a, std::int64_t b) {
  return a < 0 || b < 0 || (b > 0 && a > kMaxBytes / b) ? kUnknown : a * b;
}

std::int64_t sum(std::int64_t a, std::int64_t b) {
  return a < 0 || b < 0 || a + b > kMaxBytes ? kUnknown : a + b;
}

std::int64_t fold(const Argument& array, std::int64_t start, decltype(sum) combine) {
  const Values items = array.integers();
  return std::accumulate(items.begin(), items.end(), start, combine);
}

}  // namespace

void Datatypes::set(std::int64_t type, std::int64_t size) {
  if (type >= std::ssize(sizes_)) sizes_.resize(type + 1, kUnknown);
  sizes_[type] = size;
}

void Datatypes::follow(const Entry& entry) {
  const auto repeat = [&](std::int64_t count, std::size_t old_type) {
    set(entry[old_type + 1], product(count, size(entry[old_type])));
  };
  switch (entry.label) {
    case label("Type_free"):
      return set(entry[0], kUnknown);
    case label("Type_size"):
      return set(entry[0], entry[1]);
    case label("Type_dup"):
      return repeat(1, 0);
    case label("Type_create_resized"):
      return set(entry[3], size(entry[0]));
    case label("Type_contiguous"):
      return repeat(entry[0], 1);
    case label("Type_vector"):
    case label("Type_hvector"):
    case label("Type_create_hvector"):
    case label("Type_create_indexed_block"):
      return repeat(product(entry[0], entry[1]), 3);
    case label("Type_indexed"):
    case label("Type_hindexed"):
    case label("Type_create_hindexed"):
      return repeat(fold(entry.arguments[1], 0, sum), 3);
    case label("Type_create_subarray"):
      return repeat(fold(entry.arguments[2], 1, product), 5);
    case label("Type_struct"):
    case label("Type_create_struct"): {
      std::int64_t total = 0;
      for (std::int64_t i = 0; i < std::min(entry[1], entry[3]); ++i) {
        const std::int64_t member = size(entry.arguments[3].handle(i));
        total = sum(total, product(entry.arguments[1].integer(i), member));
      }
      return set(entry[4], total);
    }
    default:
      return;
  }
}

}  // namespace hopcast::dumpi
