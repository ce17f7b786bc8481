// What one MPI call looks like once a trace is unfolded. docs/trace-format.md defines each name.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace hopcast {

// Traces store these by name, so the order is free, except that collectives come last.
#define HOPCAST_ACTIONS(X) \
  X(loop)                  \
  X(local)                 \
  X(mark)                  \
  X(io)                    \
  X(send)                  \
  X(synchronous_send)      \
  X(buffered_send)         \
  X(receive)               \
  X(send_receive)          \
  X(probe)                 \
  X(wait)                  \
  X(wait_any)              \
  X(release)               \
  X(access)                \
  X(flush)                 \
  X(signal)                \
  X(barrier)               \
  X(fence)                 \
  X(broadcast)             \
  X(reduce)                \
  X(allreduce)             \
  X(scan)                  \
  X(gather)                \
  X(scatter)               \
  X(allgather)             \
  X(alltoall)              \
  X(reduce_scatter_block)  \
  X(gatherv)               \
  X(scatterv)              \
  X(allgatherv)            \
  X(alltoallv)             \
  X(reduce_scatter)        \
  X(neighbour_exchange)

// Name, and the value that stands for "does not apply".
#define HOPCAST_FIELDS(X) \
  X(communicator, 0)      \
  X(destination, -1)      \
  X(tag, 0)               \
  X(bytes, 0)             \
  X(source, -1)           \
  X(receive_tag, 0)       \
  X(receive_bytes, 0)     \
  X(root, -1)             \
  X(request, -1)          \
  X(requests, 0)          \
  X(outgoing, 0)          \
  X(incoming, 0)          \
  X(trips, 0)             \
  X(gap, 0)               \
  X(duration, 0)

#define HOPCAST_ENUMERATOR(name, ...) name,
#define HOPCAST_NAME(name, ...) std::string_view(#name),
#define HOPCAST_ABSENT(name, absent) std::int64_t{absent},

enum class Action : std::uint8_t { HOPCAST_ACTIONS(HOPCAST_ENUMERATOR) };
enum class Field : std::uint8_t { HOPCAST_FIELDS(HOPCAST_ENUMERATOR) };

inline constexpr std::array kActionNames{HOPCAST_ACTIONS(HOPCAST_NAME)};
inline constexpr std::array kFieldNames{HOPCAST_FIELDS(HOPCAST_NAME)};
inline constexpr std::array kAbsentValues{HOPCAST_FIELDS(HOPCAST_ABSENT)};
inline constexpr std::size_t kFieldCount = kFieldNames.size();

constexpr bool is_collective(Action action) { return action >= Action::barrier; }

using FieldSet = std::uint32_t;
inline constexpr FieldSet kAllFields = (1U << kFieldCount) - 1;

template <typename... Fields>
constexpr FieldSet field_set(Fields... fields) {
  return ((1U << static_cast<unsigned>(fields)) | ...);
}

inline constexpr FieldSet kTimeFields = field_set(Field::gap, Field::duration);

// Limits that keep a damaged trace from exhausting memory or overflowing time.
inline constexpr std::int64_t kMaxRanks = 1 << 24;
inline constexpr std::int64_t kMaxRequests = 1 << 24;
inline constexpr std::int64_t kMaxBytes = std::int64_t{1} << 48;
inline constexpr std::int64_t kMaxNanoseconds = std::int64_t{1} << 50;
inline constexpr std::size_t kMaxLoopDepth = 32;

struct Call {
  std::array<std::int64_t, kFieldCount> values = kAbsentValues;
  Action action = Action::local;
  std::int32_t site = -1;

  std::int64_t& operator[](Field field) { return values[static_cast<std::size_t>(field)]; }
  std::int64_t operator[](Field field) const { return values[static_cast<std::size_t>(field)]; }
  bool operator==(const Call&) const = default;

  // A probe only looks at a message, unless it is a matched probe, which has a request.
  [[nodiscard]] bool receives() const {
    return (*this)[Field::source] >= 0 && (action != Action::probe || (*this)[Field::request] >= 0);
  }
};

}  // namespace hopcast
