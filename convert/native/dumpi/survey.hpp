// A first, quick reading of a rank's file, for what must be settled across ranks: which clock to
// keep and who is in each communicator.
#pragma once

#include <map>

#include "convert/native/dumpi/file.hpp"
#include "convert/native/rank_log.hpp"

namespace hopcast::dumpi {

// A call that makes a group or a communicator, or the first sight of one that DUMPI did not see
// being made.
struct Construction {
  static constexpr std::uint16_t kUnseen = kEndOfStream;

  std::uint64_t offset;
  std::uint16_t label;
  Values scalars;  // as in the record; for an unseen one its handle, and its size and rank if asked
  Values array;    // the record's first, flattened
};

// Windows are numbered apart from communicators, and are treated as copies of them.
inline constexpr std::int64_t kFirstWindow = 1 << 16;

struct Survey {
  std::string host;
  std::vector<std::uint16_t> threads;  // that of MPI_Init first
  std::uint8_t contents = 0xff;        // what every record has
  Interval processor;                  // from the end of MPI_Init to the main thread's last call
  Interval wall;
  std::vector<Construction> constructions;

  // By the offset of the record from which they hold.
  std::multimap<std::uint64_t, std::pair<std::uint64_t, Membership>> communicators;
  std::map<std::uint64_t, Values> epoch_peers;  // of MPI_Win_post and MPI_Win_start
};

Survey survey(const std::string& path);

// Fills in each survey's communicators, and returns how many had to be assumed.
std::int64_t construct_communicators(std::vector<Survey>& surveys);

}  // namespace hopcast::dumpi
