// Layer 1, upper half: ranks running their calls.
//
// A rank runs ahead on its own clock until it needs something that is not yet known, so computing
// costs no events.
#pragma once

#include <map>

#include "replay/native/planner.hpp"
#include "replay/native/playback.hpp"
#include "replay/native/race.hpp"
#include "replay/native/what_ifs/played_calls.hpp"
#include "replay/native/what_ifs/shared_cores.hpp"

namespace hopcast {

// One of the applications that share a machine. Their ranks are numbered one job after another.
struct Job {
  const Trace* trace;
  Playback playback;
  Rank first_rank = 0;
};

class Mpi final : public Listener {
 public:
  enum class Status : std::uint8_t { running, waiting, choosing, yielded, finished };

  // On cache lines of its own, since the next rank may be another core's.
  struct alignas(64) Process {
    const Job* job;
    PlayedCalls cursor;
    std::vector<Handle> slots;
    std::unique_ptr<Call> held;  // a call that is resumed after its wait
    std::unique_ptr<Race> race;  // null until the rank first waits for any
    Instant clock;
    Instant entered;           // the call that it is in
    Instant alarm;             // while choosing: when to look again
    std::int64_t choices = 0;  // the race's list; zero once another call has changed a slot
    std::uint64_t sends = 0;
    Duration owed{};  // the overhead of the receives that its call has completed
    std::int32_t awaited = 0;
    Status status = Status::running;

    [[nodiscard]] const Trace& trace() const { return *job->trace; }
    [[nodiscard]] Rank peer(const Call& call, Field field) const {
      return job->first_rank + trace().peer(call, field);
    }
    [[nodiscard]] std::int32_t site() const {
      return trace().nodes()[cursor.node()].constants.site;
    }
  };

  using Processes = LargeVector<Process>;  // by rank

  struct Options {
    CallWatch* calls = nullptr;
    MessageWatch* messages = nullptr;  // needs a watch on calls
    Border* border = nullptr;          // of a half, which has no watch and no shared cores
  };

  static Processes launch(const std::vector<Job>& jobs);

  // Ranks that run on without a message give no heartbeat, and call `still_busy` now and then.
  Mpi(const std::vector<Job>& jobs, const Machine& machine, Network& network,
      std::span<Process> processes, Options options, std::function<void()> still_busy);

  // Before the network runs.
  void start();

  Handle adopt(const Message& sent) { return protocols_.adopt(sent); }

  // After the network has run: when each rank finished, in picoseconds.
  [[nodiscard]] Values ends(const Mpi* other_half = nullptr) const;

 private:
  struct Running {
    Collective collective;
    const Job* job = nullptr;
    std::int64_t round = 0;
    std::uint64_t identity = 0;
    std::int32_t communicator = 0;
    std::int32_t tag = 0;
    SiteRow row = 0;  // known to a watch on calls
  };

  void delivered(Handle token, Instant time) override;
  void alarm(Rank rank, Instant time) override;
  [[nodiscard]] bool is_settled(Rank rank, Instant time) const override;

  void resume(Rank rank);
  void end_wait(Rank rank);
  void perform(Rank rank, const Call& call);
  void point_to_point(Rank rank, const Call& call, Handle request);
  void receive(const Envelope& envelope, Instant time, Handle request);
  void probe(Rank rank, const Call& call);
  void access(Rank rank, const Call& call, Handle request);
  bool await_accesses(Rank rank, const Call& call);
  void start_collective(Rank rank, const Call& call, Handle request);
  bool advance_collective(Handle request);
  Handle new_request(Rank rank, bool blocking);
  void await(Process& process, Handle request);
  void consume(Process& process, Handle request);
  void release(Handle request);
  void wait_for_any(Rank rank, std::int64_t set);
  bool choose(Rank rank, Instant known_until);
  void wake_by(Rank rank, Instant time);
  void finished(Handle request);
  void leave_call(Process& process);
  static Handle take(Process& process, std::int64_t slot);
  std::uint64_t next_identity(Rank rank);
  [[noreturn]] void report_deadlock(const Mpi* other_half) const;

  // In what_ifs/mpi_on_shared_cores.cpp.
  bool share_cores();
  bool leaves_core(Rank rank, const Call& call);
  void queue_for_core(Rank rank);
  void pass_core(Rank rank, Instant time);

  const Job* first_job_;
  const Machine& machine_;
  Network& network_;
  CallWatch* calls_;
  MessageWatch* watch_;
  Border* border_;
  std::function<void()> still_busy_;
  std::uint64_t yields_ = 0;
  std::span<Process> processes_;
  Pool<Request> requests_;
  Pool<Running> running_;
  Protocols protocols_;
  std::vector<Planner> planners_;       // by job
  std::unique_ptr<SharedCores> cores_;  // null if each rank has its own
  InternalTags internal_tags_;
  Round round_;
  std::map<std::array<std::int64_t, 3>, Handle> epochs_;  // by rank, window and target
};

}  // namespace hopcast
