// The sizes of a rank's datatypes. DUMPI gives a freed type's number to a later one, but its table
// keeps the first size of each number, so the calls that make types have to be followed.
#pragma once

#include "convert/native/dumpi/file.hpp"

namespace hopcast::dumpi {

class Datatypes {
 public:
  static constexpr std::int64_t kUnknown = -1;

  explicit Datatypes(Values first_sizes) : sizes_(std::move(first_sizes)) {}

  void follow(const Entry& entry);
  [[nodiscard]] std::int64_t size(std::int64_t type) const {
    return type < std::ssize(sizes_) ? sizes_[type] : kUnknown;
  }

 private:
  void set(std::int64_t type, std::int64_t size);

  Values sizes_;
};

}  // namespace hopcast::dumpi
