#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "hopcast/native/columns.hpp"

namespace hopcast {

using Rank = std::int32_t;

// An ordered list of world ranks. An intercommunicator lists one group after the other.
class Communicator {
 public:
  struct Range {
    Rank start;
    Rank stride;
    Rank count;
  };

  Communicator(const std::vector<Range>& ranges, Rank second_group);

  [[nodiscard]] Rank size() const { return size_; }

  // Where the second group of an intercommunicator starts; 0 for any other communicator.
  [[nodiscard]] Rank second_group() const { return second_group_; }

  [[nodiscard]] Rank world_rank(std::int64_t index) const {
    return members_.empty() ? only_.start + only_.stride * static_cast<Rank>(index)
                            : members_[index];
  }

  // -1 for a rank that is not a member.
  [[nodiscard]] Rank index_of(Rank rank) const;

 private:
  Range only_{};  // a single range needs no table
  std::vector<Rank> members_;
  std::vector<Rank> by_world_rank_;
  Rank size_ = 0;
  Rank second_group_;
};

// Appends one communicator to the "communicators" and "members" tables.
void write_communicator(ValueSpan members, std::int64_t second_group, Columns& columns);

}  // namespace hopcast
