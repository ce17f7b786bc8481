// Recovers a collective's arguments from the two totals that OTF2 keeps of it.
//
// Score-P counts what a rank would send and receive if all data went directly, leaving out its own
// part under MPI_IN_PLACE. Other tracers give the size of one buffer.
#pragma once

#include <mutex>

#include "convert/native/otf2/definitions.hpp"

namespace hopcast::otf2 {

struct Totals {
  std::int64_t sent = 0;
  std::int64_t received = 0;
};

struct Observed {
  std::uint8_t operation;
  std::uint64_t communicator;
  std::int64_t ordinal;  // among the rank's collectives on it that have a size for each peer
  Membership member;
  std::int64_t root;  // within the group, or -1
  bool is_root;
  Totals totals;
};

struct Volume {
  std::int64_t bytes = 0;
  std::int64_t estimated = 0;
  Values outgoing;
  Values incoming;
};

bool has_size_for_each_peer(std::uint8_t operation);

// The first pass collects every rank's totals; the second can then rebuild the lists.
class Volumes {
 public:
  explicit Volumes(Dialect dialect) : dialect_(dialect) {}

  Volume recover(const Observed& observed);

  [[nodiscard]] bool incomplete() const { return collecting_ && !totals_.empty(); }
  void finish_collecting() { collecting_ = false; }

 private:
  [[nodiscard]] Volume per_block(std::int64_t total, std::int64_t ranks) const;
  [[nodiscard]] Volume uniform(const Observed& observed) const;
  [[nodiscard]] Volume listed(const Observed& observed, const std::vector<Totals>& all) const;

  Dialect dialect_;
  bool collecting_ = true;
  std::mutex lock_;
  std::map<std::pair<std::uint64_t, std::int64_t>, std::vector<Totals>> totals_;
};

}  // namespace hopcast::otf2
