#include "replay/native/mpi.hpp"

#include <algorithm>

namespace hopcast {
namespace {

// A rank that never waits would otherwise put its whole trace in flight at once.
constexpr int kCallsBeforeYielding = 4096;
constexpr int kYieldsInAHeartbeat = 1024;

// A transfer's identity: the rank, then which of its calls, then which message of that call.
constexpr int kCallBits = 20;
constexpr int kMessageBits = 18;

Envelope envelope(Rank source, Rank destination, const Call& call, Field tag) {
  return {source, destination, static_cast<std::int32_t>(call[Field::communicator]),
          static_cast<std::int32_t>(call[tag] & INT32_MAX)};
}

// Of an access: what goes out, and a reply that is more than an acknowledgement.
std::int64_t counted_bytes(const Call& call) {
  const std::int64_t fetched = fetched_bytes(call);
  return std::max(call[Field::bytes], kControlBytes) + (fetched > kControlBytes ? fetched : 0);
}

}  // namespace

Mpi::Processes Mpi::launch(const std::vector<Job>& jobs) {
  Processes processes;
  processes.reserve(jobs.back().first_rank + jobs.back().trace->ranks());
  for (const Job& job : jobs) {
    for (Rank rank = 0; rank < job.trace->ranks(); ++rank) {
      processes.push_back({&job, PlayedCalls(*job.trace, job.playback, rank)});
      processes.back().clock -= job.playback.set_up_in_first_step(*job.trace, rank, Phase::loop);
    }
  }
  return processes;
}

Mpi::Mpi(const std::vector<Job>& jobs, const Machine& machine, Network& network,
         std::span<Process> processes, Options options, std::function<void()> still_busy)
    : first_job_(jobs.data()),
      machine_(machine),
      network_(network),
      calls_(options.calls),
      watch_(options.messages),
      border_(options.border),
      still_busy_(std::move(still_busy)),
      processes_(processes),
      protocols_(network, requests_, machine.eager_limit, watch_, border_) {
  for (const Job& job : jobs) planners_.emplace_back(*job.trace, job.playback);
}

void Mpi::start() {
  if (share_cores()) return;
  for (Rank rank = 0; rank < std::ssize(processes_); ++rank) {
    if (border_ == nullptr || border_->owns(rank)) resume(rank);
  }
}

Values Mpi::ends(const Mpi* other_half) const {
  Values ends;
  for (const Process& process : processes_) {
    if (process.status != Status::finished) report_deadlock(other_half);
    ends.push_back(process.clock.time_since_epoch().count());
  }
  return ends;
}

void Mpi::delivered(Handle token, Instant time) {
  if (time > kEndOfTime) refuse("the replay runs past 53 days of simulated time");
  protocols_.delivered(token, time, [this](Handle request) { finished(request); });
}

void Mpi::alarm(Rank rank, Instant time) {
  Process& process = processes_[rank];
  if (process.status == Status::choosing && time == process.alarm && choose(rank, time)) {
    end_wait(rank);
  } else if (process.status == Status::yielded && time == process.clock) {
    resume(rank);
  }
  if (cores_) pass_core(rank, time);
}

[[gnu::always_inline]] inline void Mpi::end_wait(Rank rank) {
  if (cores_) [[unlikely]]
    return queue_for_core(rank);
  leave_call(processes_[rank]);
  resume(rank);
}

void Mpi::resume(Rank rank) {
  Process& process = processes_[rank];
  const Job& job = *process.job;
  process.status = Status::running;
  Call call;
  for (int calls = 0; calls < kCallsBeforeYielding; ++calls) {
    if (process.held) {
      call = *std::exchange(process.held, nullptr);
    } else if (process.cursor.next(call)) {
      process.clock += process.cursor.delay(job.playback, call);
      if (process.clock > kEndOfTime) refuse("the replay runs past 53 days of simulated time");
      if (calls_ != nullptr) [[unlikely]]
        calls_->enter(rank, process.cursor.node(), call, process.clock, process.cursor.is_added());
    } else {
      process.clock +=
          job.playback.set_up_in_first_step(*job.trace, rank - job.first_rank, Phase::startup);
      process.status = Status::finished;
      if (cores_) cores_->leave(rank, process.clock);
      return;
    }
    process.entered = process.clock;
    perform(rank, call);
    if (process.awaited > 0) process.status = Status::waiting;
    if (cores_ && leaves_core(rank, call)) [[unlikely]]
      return;
    if (process.status != Status::running) return;
    leave_call(process);
  }
  if (++yields_ % kYieldsInAHeartbeat == 0) still_busy_();
  process.status = Status::yielded;
  network_.set_alarm(rank, process.clock);
}

void Mpi::leave_call(Process& process) {
  process.clock += std::exchange(process.owed, {});
  if (calls_ != nullptr) [[unlikely]]
    calls_->leave(&process - processes_.data(), process.clock);
}

void Mpi::perform(Rank rank, const Call& call) {
  Process& process = processes_[rank];
  switch (call.action) {
    case Action::wait:
      for (const std::int64_t slot : process.trace().list(call[Field::requests])) {
        await(process, take(process, slot));
      }
      return;
    case Action::wait_any:
      if (process.job->playback.recorded_order || call[Field::requests] == 0) {
        await(process, take(process, call[Field::request]));
      } else {
        wait_for_any(rank, call[Field::requests]);
      }
      return;
    case Action::release:
      for (const std::int64_t slot : process.trace().list(call[Field::requests]))
        release(take(process, slot));
      return;
    case Action::probe:
      if (call[Field::source] >= 0) {
        probe(rank, call);
        return;
      }
      break;
    case Action::flush:
    case Action::fence:
    case Action::signal:
      if (await_accesses(rank, call) && call.action != Action::flush) {
        process.held = std::make_unique<Call>(call);
        return;
      }
      break;
    default:
      break;
  }

  const Handle request = new_request(rank, call[Field::request] < 0);
  if (is_collective(call.action) || call.action == Action::signal) {
    start_collective(rank, call, request);
  } else if (call.action == Action::access) {
    access(rank, call, request);
  } else {
    point_to_point(rank, call, request);
  }
  const std::int64_t slot = call[Field::request];
  if (slot < 0) {
    await(process, request);
    return;
  }
  if (slot >= std::ssize(process.slots)) process.slots.resize(slot + 1);
  process.choices = 0;
  release(std::exchange(process.slots[slot], request));
}

[[gnu::always_inline]] inline Handle Mpi::new_request(Rank rank, bool blocking) {
  const Handle request = requests_.add(processes_[rank].clock, rank);
  if (watch_ != nullptr) [[unlikely]]
    watch_->started(request, rank, blocking);
  return request;
}

std::uint64_t Mpi::next_identity(Rank rank) {
  const std::uint64_t call = processes_[rank].sends++ % (1U << kCallBits);
  return (static_cast<std::uint64_t>(rank) << kCallBits | call) << kMessageBits;
}

[[gnu::always_inline]] inline void Mpi::receive(const Envelope& envelope, Instant time,
                                                Handle request) {
  requests_[request].owed += machine_.overhead(envelope.source(), envelope.destination());
  protocols_.receive(envelope, time, request);
}

void Mpi::point_to_point(Rank rank, const Call& call, Handle request) {
  Process& process = processes_[rank];
  if (call[Field::source] >= 0) {
    receive(envelope(process.peer(call, Field::source), rank, call, Field::receive_tag),
            process.clock, request);
  }
  if (call[Field::destination] >= 0) {
    const Rank peer = process.peer(call, Field::destination);
    process.clock += machine_.overhead(rank, peer);
    if (calls_ != nullptr) [[unlikely]]
      calls_->sends(calls_->row(rank), call[Field::bytes]);
    protocols_.send({envelope(rank, peer, call, Field::tag), call[Field::bytes],
                     next_identity(rank), process.clock},
                    call.action == Action::synchronous_send,
                    call.action == Action::buffered_send ? kNone : request);
  }
}

// A matched probe goes on to post the receive of what it found.
void Mpi::probe(Rank rank, const Call& call) {
  Process& process = processes_[rank];
  const Handle request = new_request(rank, true);
  protocols_.probe(envelope(process.peer(call, Field::source), rank, call, Field::receive_tag),
                   request);
  await(process, request);
  if (!call.receives()) return;
  process.held = std::make_unique<Call>(call);
  process.held->action = Action::receive;
}

void Mpi::access(Rank rank, const Call& call, Handle request) {
  if (call[Field::root] < 0) return;
  Process& process = processes_[rank];
  const Rank target = process.peer(call, Field::root);
  process.clock += machine_.overhead(rank, target);
  if (calls_ != nullptr) calls_->sends(calls_->row(rank), counted_bytes(call));
  Handle& epoch = epochs_[{rank, call[Field::communicator], call[Field::root]}];
  if (epoch == kNone) epoch = new_request(rank, false);
  protocols_.access({envelope(rank, target, call, Field::tag), call[Field::bytes],
                     next_identity(rank), process.clock},
                    fetched_bytes(call), call[Field::request] < 0 ? kNone : request, epoch);
}

// True if there were any.
bool Mpi::await_accesses(Rank rank, const Call& call) {
  const bool ends_access = call[Field::tag] != 0 && call[Field::outgoing] != 0;
  if (call.action == Action::signal && !ends_access) return false;
  const std::int64_t window = call[Field::communicator];
  const std::int64_t target = call[Field::root];
  const auto first = epochs_.lower_bound({rank, window, target});
  const auto end = epochs_.upper_bound({rank, window, target < 0 ? kMaxRanks : target});
  const bool any = first != end;
  for (auto epoch = first; epoch != end; ++epoch) await(processes_[rank], epoch->second);
  epochs_.erase(first, end);
  return any;
}

void Mpi::start_collective(Rank rank, const Call& call, Handle request) {
  const Job& job = *processes_[rank].job;
  const Collective part = planners_[&job - first_job_].plan(rank - job.first_rank, call);
  const std::int32_t tag = internal_tags_(rank, call);
  if (network_.times_whole(part)) {
    return network_.enter(part, {&job.trace->communicator(call), job.first_rank, tag,
                                 requests_[request].done, protocols_.token_for(request)});
  }
  requests_[request].collective = running_.add(part, &job, 0, next_identity(rank),
                                               static_cast<std::int32_t>(call[Field::communicator]),
                                               tag, calls_ == nullptr ? 0 : calls_->row(rank));
  advance_collective(request);
}

// Posts rounds until one has to wait. True if the collective is over.
bool Mpi::advance_collective(Handle request) {
  Request& progress = requests_[request];
  Running& running = running_[progress.collective];
  const Job& job = *running.job;
  const Communicator& members = job.trace->communicators()[running.communicator];
  while (progress.pending == 0) {
    if (watch_ != nullptr) [[unlikely]]
      watch_->begins_round(request, progress.done);
    Instant now = progress.done += std::exchange(progress.owed, {});
    if (!schedule(running.collective, running.round++, round_)) {
      running_.remove(std::exchange(progress.collective, kNone));
      return true;
    }
    for (const Rank peer : round_.receives) {
      receive({job.first_rank + members.world_rank(peer), progress.rank, running.communicator,
               running.tag},
              now, request);
    }
    now += round_.delay;
    for (const auto& [peer, bytes] : round_.sends) {
      const Envelope to{progress.rank, job.first_rank + members.world_rank(peer),
                        running.communicator, running.tag};
      now += machine_.overhead(progress.rank, to.destination());
      if (calls_ != nullptr) [[unlikely]]
        calls_->sends(running.row, bytes);
      protocols_.send({to, bytes, running.identity++, now}, false, request);
    }
    progress.done = later(progress.done, now);
  }
  return false;
}

// A slice may wait for a request that was made before it began.
Handle Mpi::take(Process& process, std::int64_t slot) {
  process.choices = 0;
  return slot >= 0 && slot < std::ssize(process.slots) ? std::exchange(process.slots[slot], kNone)
                                                       : kNone;
}

void Mpi::await(Process& process, Handle request) {
  if (request == kNone) return;
  if (watch_ != nullptr) [[unlikely]]
    watch_->awaited(request, requests_[request].rank);
  if (requests_[request].pending == 0) {
    consume(process, request);
  } else {
    requests_[request].interest = Request::Interest::awaited;
    ++process.awaited;
  }
}

void Mpi::consume(Process& process, Handle request) {
  if (watch_ != nullptr && requests_[request].done > process.clock) [[unlikely]]
    watch_->holds_up(request, requests_[request].done, requests_[request].rank);
  process.clock = later(process.clock, requests_[request].done);
  process.owed += requests_[request].owed;
  requests_.remove(request);
}

void Mpi::release(Handle request) {
  if (request == kNone) return;
  requests_[request].interest = Request::Interest::released;
  if (requests_[request].pending == 0) requests_.remove(request);
}

void Mpi::wait_for_any(Rank rank, std::int64_t set) {
  Process& process = processes_[rank];
  if (!process.race) process.race = std::make_unique<Race>();
  if (std::exchange(process.choices, set) != set)
    process.race->start(process.trace().list(set), process.slots, requests_);
  if (!choose(rank, process.clock)) process.status = Status::choosing;
}

// Takes the first request of the race to finish, if no other could still turn out to be earlier.
bool Mpi::choose(Rank rank, Instant known_until) {
  Process& process = processes_[rank];
  Race& race = *process.race;
  if (race.all_finished() || race.earliest() <= std::max(known_until, process.clock)) {
    const std::int32_t slot = race.take_earliest();
    if (slot >= 0) await(process, std::exchange(process.slots[slot], kNone));
    return true;
  }
  process.alarm = kNever;
  wake_by(rank, race.earliest());
  return false;
}

bool Mpi::is_settled(Rank rank, Instant time) const {
  const Process& process = processes_[rank];
  if (cores_ || process.status != Status::choosing) return false;
  return time != process.alarm || process.race->all_finished();
}

void Mpi::wake_by(Rank rank, Instant time) {
  Process& process = processes_[rank];
  if (time >= process.alarm) return;
  process.alarm = time;
  network_.set_alarm(rank, time);
}

void Mpi::finished(Handle request) {
  if (requests_[request].collective != kNone && !advance_collective(request)) return;
  const Request& done = requests_[request];
  const Rank rank = done.rank;
  Process& process = processes_[rank];
  if (done.interest == Request::Interest::released) {
    requests_.remove(request);
  } else if (done.interest == Request::Interest::racing) {
    process.race->finish(done);
    if (process.status == Status::choosing) wake_by(rank, later(done.done, process.clock));
  } else if (done.interest == Request::Interest::awaited) {
    consume(process, request);
    if (--process.awaited == 0) end_wait(rank);
  }
}

void Mpi::report_deadlock(const Mpi* other_half) const {
  constexpr std::size_t kRanksShown = 5;
  std::vector<Message> unmatched;
  for (const Mpi* half : {this, other_half}) {
    if (half == nullptr) continue;
    half->protocols_.unmatched().for_each([&](const Message& it) { unmatched.push_back(it); });
  }
  std::ranges::stable_sort(unmatched, {}, &Message::envelope);
  std::map<Rank, std::string> needs;
  for (const Message& message : unmatched) {
    const Rank source = message.envelope.source();
    const Rank destination = message.envelope.destination();
    const std::int32_t tag = message.envelope.tag();
    const std::string what = tag < 0 ? "its part of a collective" : concatenate("tag ", tag);
    if (message.stage == Message::Stage::unsent) {
      needs[destination] = concatenate("rank ", source, " to send ", what);
    } else if (message.sender != kNone) {
      needs.try_emplace(source, concatenate("rank ", destination, " to receive ", what, " (",
                                            message.bytes, " bytes, not sent eagerly)"));
    }
  }
  for (const auto& [rank, absent] : network_.absentees())
    needs.try_emplace(rank, concatenate("rank ", absent, " to enter a collective"));
  std::string lines;
  std::size_t stuck = 0;
  for (Rank rank = 0; rank < std::ssize(processes_); ++rank) {
    const Process& process = processes_[rank];
    if (process.status == Status::finished || ++stuck > kRanksShown) continue;
    lines += concatenate("\n  rank ", rank, ", in call ", process.cursor.calls_read(), " (",
                         process.trace().site_names()[process.site()], "), waits for ",
                         needs.contains(rank) ? needs[rank] : "another rank");
  }
  refuse("the replay deadlocks with ", stuck, " of ", processes_.size(), " ranks waiting:", lines,
         "\nA program that relies on sends being buffered needs a larger mpi.eager_limit; a phase "
         "must not be cut while messages are on their way.");
}

}  // namespace hopcast
