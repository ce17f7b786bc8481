// Interprets one rank's raw records: handles become communicators and requests, ticks become gaps.
#pragma once

#include "convert/native/raw_decoder.hpp"

namespace hopcast {

// What is known of a rank besides its calls.
struct RankReport {
  struct Meeting {
    std::int64_t start;
    std::int64_t end;
  };

  RawProcess process;
  RawStop stop = RAW_RUNNING;
  bool finalized = false;
  bool paused = false;
  std::int64_t threads = 0;
  std::int64_t end = 0;  // ns from the end of MPI_Init to the end of the last record
  std::int64_t computed = 0;
  std::int64_t computed_in_short_gaps = 0;
  std::vector<Meeting> meetings;  // the first few calls that no rank leaves before all have come
};

FoldedRank read_raw_rank(std::vector<RawStream> threads, Rank rank, RankReport& report);

}  // namespace hopcast
