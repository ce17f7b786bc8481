// How ranks that run their calls give up a shared core, and get it back.
#include "replay/native/mpi.hpp"
#include "replay/native/what_ifs/what_ifs.hpp"

namespace hopcast {

bool shares_cores(const Playback& playback) {
  return playback.what_ifs && !playback.what_ifs->core_of_rank.empty();
}

// True if cores are shared, and every rank now waits for its first turn.
bool Mpi::share_cores() {
  if (!shares_cores(first_job_->playback)) return false;
  const WhatIfs* what_ifs = first_job_->playback.what_ifs.get();
  Values core_of_rank;
  for (Rank rank = 0; rank < std::ssize(processes_); ++rank) {
    const Job& job = *processes_[rank].job;
    core_of_rank.push_back(job.playback.what_ifs->core_of_rank.at(rank - job.first_rank));
  }
  cores_ = std::make_unique<SharedCores>(core_of_rank, what_ifs->context_switch, network_);
  for (Rank rank = 0; rank < std::ssize(processes_); ++rank) cores_->ask(rank, Instant{});
  return true;
}

// True if the call that the rank has just made may have to wait.
bool Mpi::leaves_core(Rank rank, const Call& call) {
  const Process& process = processes_[rank];
  const Field receiver = call.action == Action::access ? Field::root : Field::destination;
  Instant idle = process.entered;
  if (call[receiver] >= 0) idle += machine_.overhead(rank, process.peer(call, receiver));
  if (process.status == Status::running && process.clock <= idle) return false;
  cores_->leave(rank, idle);
  if (process.status == Status::running) queue_for_core(rank);
  return true;
}

void Mpi::queue_for_core(Rank rank) {
  Process& process = processes_[rank];
  process.status = Status::running;
  cores_->ask(rank, process.clock);
  leave_call(process);
}

// The wait for a core puts off all that is on the rank's clock, and so counts as computation.
void Mpi::pass_core(Rank rank, Instant time) {
  if (const auto turn = cores_->alarm(rank, time)) {
    processes_[turn->rank].clock += turn->late;
    resume(turn->rank);
  }
}

}  // namespace hopcast
