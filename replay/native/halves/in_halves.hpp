// Replays packet by packet on two cores, with the answer that one would give.
#pragma once

#include "replay/native/halves/partition.hpp"
#include "replay/native/mpi.hpp"

namespace hopcast {

// Gives Mpi::ends(). Only the caller's thread calls `heartbeat` and `still_busy`.
Values replay_in_halves(const std::vector<Job>& jobs, const Machine& machine,
                        const Partition& sides, const Heartbeat& heartbeat,
                        const std::function<void()>& still_busy);

}  // namespace hopcast
