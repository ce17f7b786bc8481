#include "replay/native/lone_time.hpp"

#include "replay/native/packet_network.hpp"

namespace hopcast {
namespace {

// A credit is back two latencies and a packet after it was spent; a short last packet may hold
// one more packet's worth.
bool covers_round_trip(const Machine& machine, std::int64_t buffer, Duration latency) {
  const std::int64_t in_flight = buffer / machine.packet - 2;
  return in_flight >= 0 && machine.nic.rate.time_for(in_flight * machine.packet) >= 2 * latency;
}

struct Stopwatch final : Listener {
  void delivered(Handle /*token*/, Instant time) override { stopped = time; }
  void alarm(Rank /*rank*/, Instant /*time*/) override {}

  Instant stopped;
};

}  // namespace

LoneTime::LoneTime(const Machine& machine, Rank ranks)
    : machine_(machine),
      ranks_(ranks),
      buffers_cover_round_trips_(
          covers_round_trip(machine, machine.buffer, machine.nic.latency) &&
          covers_round_trip(machine, machine.lane_buffer(), machine.link.latency)) {}

LoneTime::~LoneTime() = default;

Duration LoneTime::operator()(const Transfer& transfer) {
  const Machine& m = machine_;
  const std::uint32_t from = m.node_of(transfer.source);
  const std::uint32_t to = m.node_of(transfer.destination);
  const std::int64_t bytes = transfer.bytes;
  if (from == to) return m.memory.latency + m.memory.rate.time_for(bytes);

  const std::uint32_t hops =
      m.topology->hops(m.topology->switch_of(from), m.topology->switch_of(to));
  const bool keeps_pace = !m.link.rate.slower_than(m.nic.rate) &&
                          (buffers_cover_round_trips_ || bytes <= m.lane_buffer());
  if (bytes > m.packet && !keeps_pace) return measure(transfer, hops);

  const std::int64_t first = std::min(bytes, m.packet);
  Duration time = 2 * m.nic.latency + hops * m.link.latency + m.nic.rate.time_for(first);
  // Cut-through: where a packet moves to a faster channel, its head waits for its tail.
  if (hops > 0) time += abs(m.nic.rate.time_for(first) - m.link.rate.time_for(first));
  if (const std::int64_t rest = bytes - first; rest > 0) {
    const Duration each = m.nic.rate.time_for(m.packet);
    if (rest / m.packet > kEndOfTime.time_since_epoch() / 2 / each)
      return m.nic.rate.time_for(bytes);
    time += rest / m.packet * each;
    if (rest % m.packet > 0) time += m.nic.rate.time_for(rest % m.packet);
  }
  return time;
}

Duration LoneTime::measure(const Transfer& transfer, std::uint32_t hops) {
  const auto [entry, is_new] = measured_.try_emplace({hops, transfer.bytes});
  if (!is_new) return entry->second;
  if (!empty_network_)
    empty_network_ = std::make_unique<PacketNetwork>(machine_, ranks_, PacketNetwork::Options{});
  Stopwatch stopwatch;
  empty_network_->send(transfer, idle_from_);
  empty_network_->run(stopwatch, [] {});
  entry->second = stopwatch.stopped - idle_from_;
  // By then every credit is back.
  idle_from_ = stopwatch.stopped + machine_.nic.latency + machine_.link.latency;
  return entry->second;
}

}  // namespace hopcast
