#include "replay/native/sstmacro/lowering.hpp"

#include <algorithm>
#include <map>

#include "replay/native/collectives.hpp"
#include "replay/native/sstmacro/dumpi_file.hpp"

namespace hopcast {
namespace {

struct Shared {
  const Trace& trace;
  const Playback& playback;
  const Machine& machine;
  std::map<std::pair<std::int64_t, std::int64_t>, std::int32_t> tags{};
  InternalTags internal_tags{};
  std::set<std::string> approximations{};
};

class LoweredRank {
 public:
  LoweredRank(Shared& shared, Rank rank, const std::string& path)
      : shared_(shared), trace_(shared.trace), rank_(rank), file_(path) {
    begin(DumpiFile::kInit);
    file_.put<std::int32_t>(0);
  }

  void lower(const Call& call) {
    clock_ += shared_.playback.delay(call);
    if (clock_ > kEndOfTime.time_since_epoch()) refuse("the trace is longer than 53 days");
    Posted posted;
    switch (call.action) {
      case Action::wait:
      case Action::release:
        for (const std::int64_t slot : trace_.list(call[Field::requests])) {
          (call.action == Action::wait ? posted : unwatched_).absorb(slots_[slot]);
        }
        return wait(posted);
      case Action::wait_any:
        if (!shared_.playback.recorded_order && trace_.list(call[Field::requests]).size() > 1) {
          shared_.approximations.insert("MPI_Waitany completes in the recorded order");
        }
        return wait(slots_[call[Field::request]]);
      case Action::access:
        refuse("SST/macro cannot replay one-sided calls, such as ", trace_.site_names()[call.site],
               "; use the packet engine");
      default:
        break;
    }
    if (is_collective(call.action) || call.action == Action::signal) {
      collective(call, posted);
    } else {
      point_to_point(call, posted);
    }
    if (call[Field::request] < 0) {
      wait(posted);
    } else {
      slots_[call[Field::request]].absorb(posted);
    }
  }

  // There is no MPI_Finalize, because SST/macro would add a barrier to the time.
  void finish() {
    for (auto& [slot, posted] : slots_) unwatched_.absorb(posted);
    wait(unwatched_);
    begin(DumpiFile::kWtime);
    file_.finish();
  }

 private:
  struct Posted {
    std::vector<std::int32_t> requests;
    std::int64_t receives = 0;

    void absorb(Posted& other) {
      requests.insert(requests.end(), other.requests.begin(), other.requests.end());
      receives += std::exchange(other.receives, 0);
      other.requests.clear();
    }
  };

  void begin(DumpiFile::Function function) {
    file_.call(function, std::chrono::round<std::chrono::nanoseconds>(clock_).count());
  }

  void put_envelope(const Call& call, std::int64_t peer, std::int64_t tag) {
    auto& tags = shared_.tags;
    file_.put(trace_.communicator(call).world_rank(peer));
    file_.put(tags.try_emplace({call[Field::communicator], tag}, tags.size()).first->second);
    file_.put(DumpiFile::kWorld);
  }

  void post(DumpiFile::Function function, const Call& call, std::int64_t peer, std::int64_t tag,
            std::int32_t bytes, Posted& posted) {
    begin(function);
    file_.put(bytes);
    file_.put(DumpiFile::kByte);
    put_envelope(call, peer, tag);
    if (free_requests_.empty()) free_requests_.push_back(next_request_++);
    posted.requests.push_back(free_requests_.back());
    free_requests_.pop_back();
    file_.put(posted.requests.back());
  }

  // SST/macro would send an empty message around its network model.
  void send(const Call& call, std::int64_t peer, std::int64_t tag, std::int64_t bytes,
            Posted& posted) {
    if (bytes > INT32_MAX)
      refuse("DUMPI cannot hold a message of 2 GiB or more; use the packet engine");
    clock_ += shared_.machine.overhead;
    post(DumpiFile::kIsend, call, peer, tag, std::max(static_cast<std::int32_t>(bytes), 1), posted);
  }

  void receive(const Call& call, std::int64_t peer, std::int64_t tag, Posted& posted) {
    post(DumpiFile::kIrecv, call, peer, tag, INT32_MAX, posted);
    ++posted.receives;
  }

  void wait(Posted& posted) {
    if (posted.requests.empty()) return;
    begin(DumpiFile::kWaitall);
    const auto count = static_cast<std::int32_t>(posted.requests.size());
    file_.put(count);
    file_.put(count);
    for (const std::int32_t request : posted.requests) {
      file_.put(request);
      free_requests_.push_back(request);
    }
    clock_ += posted.receives * shared_.machine.overhead;
    posted = {};
  }

  void point_to_point(const Call& call, Posted& posted) {
    if (call.action == Action::probe && call[Field::source] >= 0) {
      begin(DumpiFile::kProbe);
      put_envelope(call, call[Field::source], call[Field::receive_tag]);
    }
    if (call.receives()) receive(call, call[Field::source], call[Field::receive_tag], posted);
    if (call[Field::destination] < 0) return;
    if (call.action == Action::synchronous_send &&
        call[Field::bytes] <= shared_.machine.eager_limit) {
      shared_.approximations.insert("small synchronous sends are eager");
    }
    send(call, call[Field::destination], call[Field::tag], call[Field::bytes],
         call.action == Action::buffered_send ? unwatched_ : posted);
  }

  void collective(const Call& call, Posted& posted) {
    const Collective collective(trace_, rank_, call);
    const std::int32_t tag = shared_.internal_tags(rank_, call);
    for (std::int64_t index = 0; schedule(collective, index, round_); ++index) {
      if (call[Field::request] < 0) {
        wait(posted);
      } else if (index > 0) {
        shared_.approximations.insert("all rounds of a non-blocking collective start at once");
      }
      for (const Rank peer : round_.receives) receive(call, peer, tag, posted);
      for (const auto& [peer, bytes] : round_.sends) send(call, peer, tag, bytes, posted);
    }
  }

  Shared& shared_;
  const Trace& trace_;
  Rank rank_;
  DumpiFile file_;
  Duration clock_{};
  Round round_;
  std::map<std::int64_t, Posted> slots_;
  Posted unwatched_;
  std::vector<std::int32_t> free_requests_;
  std::int32_t next_request_ = DumpiFile::kFirstRequest;
};

}  // namespace

std::set<std::string> write_lowered_dumpi(const Trace& trace, const Playback& playback,
                                          const Machine& machine, const std::string& prefix,
                                          bool idle, const Heartbeat& heartbeat) {
  Shared shared{trace, playback, machine};
  for (Rank rank = 0; rank < trace.ranks(); ++rank) {
    const std::string number = std::to_string(rank);
    const std::string padding(4 - std::min<std::size_t>(number.size(), 4), '0');
    LoweredRank lowered(shared, rank, concatenate(prefix, "-", padding, number, ".bin"));
    Cursor cursor = playback.cursor(trace, rank);
    for (Call call; !idle && cursor.next(call);) lowered.lower(call);
    lowered.finish();
    heartbeat();
  }
  return shared.approximations;
}

}  // namespace hopcast
