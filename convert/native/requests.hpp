// Resolves a rank's requests for every reader: handles become small slot numbers, wildcards
// become the message that really came, and persistent requests become the calls they start.
#pragma once

#include <functional>
#include <optional>
#include <queue>
#include <unordered_map>

#include "convert/native/rank_log.hpp"

namespace hopcast {

// As a source or tag: not known until the request completes.
inline constexpr std::int64_t kAny = -2;

struct RequestName {
  std::uint64_t handle = 0;
  std::uint64_t address = 0;  // of the application's variable, where the trace has it
};

struct Completion {
  RequestName name;
  bool cancelled = false;
  std::int64_t source = -1;  // as MPI reports it: within the remote group; or kAny
  std::int64_t tag = 0;
  std::int64_t bytes = 0;

  // OTF2 names the communicator, and describes a collective, only now.
  std::optional<std::uint64_t> communicator;
  std::uint64_t root = 0;  // a RawPeer
  Values outgoing;
  Values incoming;
  std::optional<Call> described;  // the same, once it is interpreted
};

class Requests {
 public:
  // `guess` is given each receive that completes with something still unknown.
  Requests(RankLog& log, std::function<void(Call&)> guess) : log_(log), guess_(std::move(guess)) {}

  // A call that makes no request.
  void add(Call call);

  // `peer_base` is what turns a completion's source into an index in the communicator.
  void begin(Call call, const RequestName& name, std::int64_t peer_base);
  void define(const Call& call, std::uint64_t handle, std::int64_t peer_base);

  // In these, `call` gives the site and the times.
  void start(Call call, std::span<const std::uint64_t> handles);
  void complete_all(Call call, std::span<const Completion> completions);
  void complete_any(Call call, std::span<const Completion> completions, std::uint64_t among);
  void release(Call call, const RequestName& name);

  void rename(const RequestName& from, const RequestName& to);

  // For where the record breaks off: lets go of whatever is still open.
  void abandon_all(Call call);
  void finish();

 private:
  struct Open {
    std::uint64_t address;
    std::size_t position;
    std::int64_t slot;  // -1 for MPI-IO, which is time and not traffic
    std::int64_t peer_base;
    bool receives;
  };
  struct Persistent {
    Call call;
    std::int64_t peer_base;
  };

  std::size_t append(const Call& call);
  std::optional<Open> take(const RequestName& name);
  std::optional<Open> resolve(const Completion& completion);
  void give_up_on(const Open& request);
  void free_slot(std::int64_t slot);
  void end_run();

  RankLog& log_;
  std::function<void(Call&)> guess_;
  std::unordered_map<std::uint64_t, std::vector<Open>> open_;
  std::unordered_map<std::uint64_t, Persistent> persistent_;
  std::priority_queue<std::int64_t, Values, std::greater<>> free_slots_;
  std::int64_t slots_made_ = 0;
  std::size_t names_in_use_ = 0;
  Values slots_;

  // Consecutive completions out of one array, which replay may put in another order.
  std::vector<std::size_t> run_positions_;
  Values run_slots_;
  std::uint64_t run_array_ = 0;
};

}  // namespace hopcast
