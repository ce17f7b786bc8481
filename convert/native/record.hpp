// What every reader makes of one MPI call: the tracer's items, with handles still unresolved.
#pragma once

#include <algorithm>
#include <utility>

#include "convert/native/requests.hpp"
#include "hopcast/native/communicator.hpp"
#include "hopcast/native/raw_format.h"

namespace hopcast {

// The process that wrote a rank's records.
struct Recorder {
  Rank ranks = 0;
  double ns_per_tick = 1;
  std::int64_t gap_cost = 0;  // ticks
  bool by_processor_time = false;
  std::int64_t started = 0;  // ns by the host's clock, at the end of MPI_Init
  std::uint64_t world = 0;
  std::uint64_t self = 0;
  bool has_own_clock = false;  // not even its host's other ranks share it
  std::string host;
  std::string executable;
  std::string library;
};

enum class Style : std::uint8_t { plain, persistent, start, defining, unmodelled };

// A row of hopcast/calls.toml.
struct Function {
  Action action;
  Style style;
  bool polls;
};
using Functions = std::map<std::string, Function>;

struct RecordedSite {
  Site site;
  Action action = Action::local;
  Style style = Style::plain;
  std::int32_t id = -1;  // in the rank, once known
};

struct Record {
  struct Transfer {
    std::uint64_t peer = RAW_NO_PEER;
    std::uint64_t tag = RAW_FIRST_PEER;
    std::int64_t bytes = 0;
  };
  struct Joined {
    std::uint64_t handle;
    RawKinship kinship;
    Membership membership;
  };
  // A receive whose communicator is not known until it completes, if ever.
  static constexpr std::uint64_t kUnknownCommunicator = UINT64_MAX;

  [[nodiscard]] bool has(RawItem item) const { return (items >> item & 1U) != 0; }
  void add(RawItem item) { items |= 1U << item; }

  void clear() {
    items = 0;
    unmodelled = false;
    estimated_bytes = dropped_between_polls = kept_between_polls = 0;
    outgoing.clear();
    incoming.clear();
    started.clear();
    completed.clear();
    definitions.clear();
  }

  std::uint32_t items = 0;
  RecordedSite* site = nullptr;
  Action action = Action::local;
  bool unmodelled = false;  // it moved data, but the format does not say what
  std::int64_t start = 0;   // these four in ns; the first two since the end of MPI_Init
  std::int64_t end = 0;
  std::int64_t computed = 0;
  std::int64_t worked = 0;  // inside the call
  std::int64_t dropped_between_polls = 0;
  std::int64_t kept_between_polls = 0;
  std::int64_t estimated_bytes = 0;
  std::uint64_t communicator = 0;
  Transfer sent;
  Transfer received;
  Transfer collective;  // its tag is the size of the reply
  RequestName request;
  std::uint64_t handle = 0;  // a message, an array of requests, or a new communicator
  std::uint64_t tag = 0;
  Joined joined{};
  Values outgoing;
  Values incoming;
  std::vector<std::uint64_t> started;
  std::vector<Completion> completed;
  // Communicators that the reader has worked out itself; they hold from this call on.
  std::vector<std::pair<std::uint64_t, Membership>> definitions;
};

// One thread's calls.
class RecordReader {
 public:
  RecordReader() = default;
  RecordReader(const RecordReader&) = delete;
  RecordReader& operator=(const RecordReader&) = delete;
  virtual ~RecordReader() = default;

  // The record stays valid until the next call. Null at the end.
  virtual Record* next() = 0;

  [[noreturn]] virtual void damaged(const std::string& cause) const = 0;
};

// Sums the computation between two records, for formats that also log failed polls and calls that
// hopcast leaves out.
class GapTimer {
 public:
  // Those tracers take about a microsecond over each call, so a spin's gaps are about that long.
  static constexpr std::int64_t kSpinNanoseconds = 2000;

  void start_at(std::int64_t time) { left_ = time; }

  void failed_poll(std::int64_t entered, std::int64_t left) {
    carried_ = before_call(entered, left);
    spinning_ = true;
  }

  std::int64_t before_call(std::int64_t entered, std::int64_t left) {
    const std::int64_t gap = std::max<std::int64_t>(entered - std::exchange(left_, left), 0);
    const bool spun = std::exchange(spinning_, false) && gap < kSpinNanoseconds;
    return std::exchange(carried_, 0) + (spun ? 0 : gap);
  }

 private:
  std::int64_t left_ = 0;
  std::int64_t carried_ = 0;
  bool spinning_ = false;
};

inline Style style_named(const std::string& name) {
  if (name == "persistent") return Style::persistent;
  if (name == "start") return Style::start;
  if (name == "defining") return Style::defining;
  return name == "unmodelled" ? Style::unmodelled : Style::plain;
}

}  // namespace hopcast
