// A rank's calls with their times, for the writers.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "hopcast/native/cursor.hpp"

namespace hopcast {

// What the writers need besides the programs.
struct Export {
  const Trace& trace;
  Values starts;                       // of each rank, in ns
  std::vector<std::string> functions;  // of each site
  std::function<void()> heartbeat;
};

using Approximations = std::set<std::string>;

class Timeline {
 public:
  Timeline(const Trace& trace, Rank rank, std::int64_t origin, const Slice& slice = {})
      : stop(origin), cursor_(trace, rank, slice) {}

  bool next() {
    if (!cursor_.next(call)) return false;
    start = stop + call[Field::gap];
    stop = start + call[Field::duration];
    if (stop > INT64_MAX / 2) Trace::damaged("its times add up to centuries");
    return true;
  }

  Call call;
  std::int64_t start = 0;
  std::int64_t stop;

 private:
  Cursor cursor_;
};

// Writes PREFIX.meta and PREFIX-RANK.bin, with each call as its nearest DUMPI record.
Approximations write_dumpi(const Export& from, const std::string& prefix);

// Writes the archive "traces" in `folder`, with Score-P's conventions.
void write_otf2(const Export& from, const std::string& folder, const std::string& creator);

}  // namespace hopcast
