// Turns a thread's items into one record for each call, still in the tracer's own terms.
#pragma once

#include <deque>
#include <optional>

#include "convert/native/raw_files.hpp"
#include "convert/native/requests.hpp"

namespace hopcast {

struct RawProcess {
  Rank ranks = 0;
  double ns_per_tick = 1;
  std::int64_t gap_cost = 0;  // ticks
  bool by_processor_time = false;
  std::int64_t started = 0;  // ns since 1970, by the host's clock
  std::uint64_t world = 0;
  std::uint64_t self = 0;
  std::string host;
  std::string executable;
  std::string library;
};

RawProcess read_process(RawStream& stream);

enum class Style : std::uint8_t { plain, persistent, start, defining, unmodelled };

struct RawSite {
  Site site;
  Action action;
  Style style;
  std::int32_t id = -1;  // in the rank, once known
};

struct RawRecord {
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

  [[nodiscard]] bool has(RawItem item) const { return (items >> item & 1U) != 0; }

  std::uint32_t items = 0;
  RawSite* site = nullptr;
  std::int64_t start = 0;  // these four in ns; the first two since the end of MPI_Init
  std::int64_t end = 0;
  std::int64_t computed = 0;
  std::int64_t worked = 0;  // inside the call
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
};

class RawDecoder {
 public:
  RawDecoder(RawStream stream, const RawProcess& process)
      : stream_(std::move(stream)), process_(&process) {}

  // False at the end of the stream. A call that was cut short is dropped.
  bool next(RawRecord& record);

  [[nodiscard]] const RawStream& stream() const { return stream_; }

 private:
  std::int64_t bounded(std::int64_t limit, const char* what);
  void read_item(RawItem item, RawRecord& record);
  void read_site();
  void read_list(Values& list);
  void read_completion(Completion& completion);
  void read_joined(RawRecord::Joined& joined);
  void read_end(RawRecord& record);

  RawStream stream_;
  const RawProcess* process_;
  std::deque<RawSite> sites_;
  std::int64_t ticks_ = 0;
};

}  // namespace hopcast
