// The packet model: output queues, credits, virtual channels and cut-through, as in SST/macro's
// SNAPPR.
//
// A port serves packets in the order in which they got their credits, so a packet's departure is
// known when it has them, and a hop costs one event. Credits on their way back sit in a list that
// the port reads when it next needs them; they cost an event only while a packet waits for them.
#pragma once

#include <optional>

#include "replay/native/calendar.hpp"
#include "replay/native/lone_time.hpp"

namespace hopcast {

class PacketNetwork final : public Network {
 public:
  struct Options {
    bool shared_links = true;  // if not, only NICs and memory are contended
    bool statistics = false;
  };

  PacketNetwork(const Machine& machine, Rank ranks, Options options);

  void send(const Transfer& transfer, Instant time) override;
  void set_alarm(Rank rank, Instant time) override;
  void run(Listener& listener, const Heartbeat& heartbeat) override;

  // A row for each port that was used. Ports are the topology's links, then each node's injection
  // port, then each node's ejection port. Times are in picoseconds, waits summed over packets.
  [[nodiscard]] Columns statistics() const;

 private:
  using Port = std::uint32_t;
  using LaneId = std::uint32_t;
  static constexpr LaneId kNoLane = UINT32_MAX;

  // Also the order in which simultaneous events at one place are handled.
  enum class Kind : std::uint8_t { credit, routed, arrival, injection, copy, alarm };

  // A packet, or any other subject of an event.
  struct alignas(64) Packet {
    std::uint64_t identity = 0;
    Instant waiting_since;
    Handle next = kNone;
    Handle flight = kNone;
    std::uint32_t bytes = 0;
    LaneId lane = kNoLane;  // whose credits it holds
    SwitchId target = 0;
    std::uint32_t target_node = 0;
    Hop hop{};  // chosen but not yet taken
    Kind kind = Kind::arrival;
    std::uint8_t routing_memory = 0;
  };

  struct Flight {
    std::int64_t undelivered;
    std::int64_t packets_to_make;  // whole ones, which the NIC makes as credits allow
    Instant not_before;
    Duration in_fabric;  // used if links are not shared
    Handle token;
  };

  struct Credit {
    Instant time;
    std::uint32_t bytes;
    Handle next;
  };

  struct Lane {
    Instant wake;  // the earliest credit event that is posted; zero if none
    std::uint32_t spent;
    Place place;
    Handle first_waiting;
    Handle last_waiting;
    Handle first_credit;
    Handle last_credit;
  };

  struct PortStatistics {
    std::int64_t packets;
    std::int64_t bytes;
    Duration busy;
    double queued;
    double stalled;
  };

  struct Subjects {
    const Pool<Packet>* packets;
    void prefetch(Handle id) const { __builtin_prefetch(&(*packets)[id]); }
    [[nodiscard]] bool precedes(Handle a, Handle b) const {
      const Packet& first = (*packets)[a];
      const Packet& second = (*packets)[b];
      return first.kind != second.kind ? first.kind < second.kind
                                       : first.identity < second.identity;
    }
  };

  void handle(const Event& event);
  void inject(Handle id, Place place, Instant now);
  void arrive(Handle id, SwitchId here, Instant now);
  void offer(Handle id, LaneId lane_id, Place place, Instant now);
  bool try_to_send(Handle id, LaneId lane_id, Instant now);
  void depart(Handle id, LaneId lane_id, Instant now);
  void eject(Handle id, Instant now);
  void copy(Handle id, Instant now);
  Instant occupy(Port port, const Packet& packet, Duration sending, Instant now);
  void return_credit(LaneId lane_id, std::uint32_t bytes, Instant freed);
  void collect_credits(Lane& lane, Instant now);
  void wake(LaneId lane_id, Instant now);
  void expect_credit(LaneId lane_id);

  [[nodiscard]] bool injects(LaneId lane) const { return lane >= first_injection_lane_; }
  [[nodiscard]] const Channel& channel(LaneId lane) const {
    return injects(lane) ? machine_.nic : machine_.link;
  }

  const Machine& machine_;
  const Topology& topology_;
  Options options_;
  std::uint32_t nodes_;
  Place first_node_place_;
  Port first_injection_port_;
  std::uint32_t lanes_per_link_;
  LaneId first_injection_lane_;
  std::int64_t lane_buffer_;
  bool equal_rates_;
  Listener* listener_ = nullptr;
  std::optional<LoneTime> lone_time_;

  Pool<Packet> packets_;
  Pool<Flight> flights_;
  Pool<Credit> credits_;
  ZeroedArray<Lane> lanes_;
  ZeroedArray<Instant> port_free_;
  ZeroedArray<Instant> memory_free_;
  ZeroedArray<std::uint32_t> turns_;
  ZeroedArray<PortStatistics> statistics_;
  Calendar<Subjects> calendar_;
};

}  // namespace hopcast
