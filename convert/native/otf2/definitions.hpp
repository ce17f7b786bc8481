// What an OTF2 archive's global definitions say about its MPI ranks and communicators.
#pragma once

#include <unordered_map>

#include "convert/native/otf2/library.hpp"
#include "convert/native/record.hpp"

namespace hopcast::otf2 {

// Tracers differ in what their events mean.
enum class Dialect : std::uint8_t { score_p, hopcast, other };

struct Members {
  Values ranks;  // empty for MPI_COMM_SELF
  std::int64_t second_group = 0;
};

struct Definitions {
  explicit Definitions(const std::string& anchor);

  std::string creator;
  Dialect dialect = Dialect::other;
  std::uint64_t ticks_per_second = 0;
  Time first_tick = 0;
  std::unordered_map<Ref, std::string> regions;
  std::unordered_map<Ref, Values> groups;
  std::vector<std::vector<std::uint64_t>> threads;  // of each rank, its main one first
  std::vector<std::string> hosts;                   // of each rank

  // Communicator 0 is the world and 1 is MPI_COMM_SELF. Several references may mean one.
  std::vector<Members> communicators;
  std::unordered_map<Ref, std::uint64_t> communicator_of;
  std::unordered_map<Ref, std::uint64_t> communicator_of_window;
  std::vector<std::vector<std::pair<std::uint64_t, Membership>>> memberships;  // of each rank
};

}  // namespace hopcast::otf2
