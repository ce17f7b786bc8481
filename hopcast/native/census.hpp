// Counts taken over a trace's calls.
#pragma once

#include "hopcast/native/cursor.hpp"

namespace hopcast {

struct Census {
  std::int64_t calls = 0;
  std::int64_t messages = 0;
  std::int64_t bytes = 0;
  std::int64_t collectives = 0;  // calls, summed over the ranks
  bool balanced = true;          // every send has its receive and every collective its members
};

Census take_census(const Trace& trace, const Slice& slice);

// The time steps that every rank got through; 0 if there is none.
std::int64_t count_steps(const Trace& trace);

// Point-to-point traffic, sorted: columns source, destination, messages, bytes.
Columns count_pairs(const Trace& trace, const Slice& slice);

// A number that sums to zero over a set of calls if they all find their partners within the set,
// and almost surely does not otherwise.
std::uint64_t imbalance(const Trace& trace, Rank rank, const Call& call);

inline constexpr FieldSet kMatchingFields =
    field_set(Field::communicator, Field::destination, Field::tag, Field::source,
              Field::receive_tag, Field::request);

}  // namespace hopcast
