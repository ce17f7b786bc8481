// Writes a trace as DUMPI that stock SST/macro can replay, whatever calls the application made:
// nothing but point-to-point messages on MPI_COMM_WORLD, with collectives expanded by our own
// schedules and with a tag for each communicator and tag.
#pragma once

#include <set>
#include <string>

#include "replay/native/network.hpp"
#include "replay/native/playback.hpp"

namespace hopcast {

// Writes PREFIX-RANK.bin for each rank, and returns the approximations that were needed.
// With `idle`, the ranks do nothing after MPI_Init.
std::set<std::string> write_lowered_dumpi(const Trace& trace, const Playback& playback,
                                          const Machine& machine, const std::string& prefix,
                                          bool idle, const Heartbeat& heartbeat);

}  // namespace hopcast
