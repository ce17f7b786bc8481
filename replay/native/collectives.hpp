// Layer 2: a collective as one rank's rounds of sends and receives, made on demand.
#pragma once

#include <vector>

#include "hopcast/native/trace.hpp"

namespace hopcast {

// Ranks here are indices in the communicator.
struct Collective {
  Collective() = default;
  Collective(const Trace& trace, Rank rank, const Call& call);

  Action action = Action::barrier;
  Rank size = 0;
  Rank me = 0;
  Rank root = -1;
  Rank second_group = 0;
  std::int64_t bytes = 0;
  std::int64_t total = 0;  // of all ranks' blocks
  ValueSpan outgoing;      // peer, bytes, peer, bytes, ...
  ValueSpan incoming;
};

// A rank posts all of a round at once, and starts the next when all of it is done.
struct Round {
  struct Send {
    Rank peer;
    std::int64_t bytes;
  };

  std::vector<Send> sends;
  std::vector<Rank> receives;
};

// Fills `round`, perhaps with nothing. False if the collective has fewer rounds than `index`.
bool schedule(const Collective& collective, std::int64_t index, Round& round);

}  // namespace hopcast
