#include "replay/native/packet_network.hpp"

#include "hopcast/native/error.hpp"

namespace hopcast {

PacketNetwork::PacketNetwork(const Machine& machine, Rank ranks, Options options)
    : machine_(machine),
      topology_(*machine.topology),
      options_(options),
      nodes_(machine.node_of(ranks - 1) + 1),
      first_node_place_(topology_.switches()),
      first_injection_port_(topology_.links()),
      lanes_per_link_(topology_.lanes()),
      first_injection_lane_(topology_.links() * lanes_per_link_),
      lane_buffer_(machine.lane_buffer()),
      equal_rates_(!machine.nic.rate.slower_than(machine.link.rate) &&
                   !machine.link.rate.slower_than(machine.nic.rate)),
      lanes_(std::size_t{first_injection_lane_} + nodes_),
      port_free_(std::size_t{first_injection_port_} + std::size_t{2} * nodes_),
      memory_free_(ranks),
      turns_(topology_.switches()),
      statistics_(options.statistics ? first_injection_port_ + std::size_t{2} * nodes_ : 0),
      calendar_(std::size_t{first_node_place_} + nodes_,
                std::min(machine.link.latency, machine.nic.latency), {&packets_}) {
  if (!options.shared_links) lone_time_.emplace(machine, ranks);
}

void PacketNetwork::send(const Transfer& transfer, Instant time) {
  const std::uint32_t from = machine_.node_of(transfer.source);
  const std::uint32_t to = machine_.node_of(transfer.destination);
  const Handle id = packets_.add({.identity = transfer.identity, .waiting_since = time});
  Packet& packet = packets_[id];
  packet.flight = flights_.add({transfer.bytes, 0, {}, {}, transfer.token});
  if (from == to) {
    packet.kind = Kind::copy;
    packet.target_node = transfer.destination;
  } else {
    packet.kind = Kind::injection;
    packet.target = topology_.switch_of(to);
    packet.target_node = to;
    packet.hop = {first_injection_port_ + from, topology_.switch_of(from), 0};
    if (lone_time_) {
      Flight& flight = flights_[packet.flight];
      flight.not_before = time + (*lone_time_)(transfer);
      flight.in_fabric = topology_.hops(packet.hop.next, packet.target) * machine_.link.latency;
    }
  }
  calendar_.post({time, first_node_place_ + from, id});
}

void PacketNetwork::set_alarm(Rank rank, Instant time) {
  const Packet alarm{.identity = static_cast<std::uint64_t>(rank), .kind = Kind::alarm};
  calendar_.post({time, first_node_place_ + machine_.node_of(rank), packets_.add(alarm)});
}

[[gnu::flatten]] void PacketNetwork::run(Listener& listener, const Heartbeat& heartbeat) {
  listener_ = &listener;
  std::uint64_t events = 0;
  while (const std::size_t count = calendar_.advance([this](const Event& e) { handle(e); })) {
    if ((events += count) >= kEventsInAHeartbeat) {
      events = 0;
      heartbeat();
    }
  }
}

inline void PacketNetwork::handle(const Event& event) {
  const Packet& packet = packets_[event.subject];
  if (packet.kind <= Kind::arrival && packet.kind != Kind::credit) [[likely]] {
    arrive(event.subject, event.place, event.time);
    return;
  }
  if (event.time > kEndOfTime) refuse("the replay runs past 53 days of simulated time");
  if (packet.kind == Kind::injection) {
    inject(event.subject, event.place, event.time);
  } else if (packet.kind == Kind::copy) {
    copy(event.subject, event.time);
  } else {
    packets_.remove(event.subject);
    if (packet.kind == Kind::credit) {
      wake(static_cast<LaneId>(packet.identity), event.time);
    } else {
      listener_->alarm(static_cast<Rank>(packet.identity), event.time);
    }
  }
}

// The whole packets wait as one train. The short last one waits alone, and so may pass them.
inline void PacketNetwork::inject(Handle id, Place place, Instant now) {
  const LaneId lane = first_injection_lane_ + (place - first_node_place_);
  Flight& flight = flights_[packets_[id].flight];
  std::int64_t rest = flight.undelivered;
  if (rest > machine_.packet) {
    flight.packets_to_make = rest / machine_.packet;
    rest %= machine_.packet;
    packets_[id].bytes = static_cast<std::uint32_t>(machine_.packet);
    const Handle last = rest > 0 ? packets_.add(Packet(packets_[id])) : kNone;
    if (rest > 0)
      packets_[last].waiting_since += machine_.nic.rate.time_for(flight.undelivered - rest);
    offer(std::exchange(id, last), lane, place, now);
    if (rest == 0) return;
  }
  packets_[id].kind = Kind::arrival;
  packets_[id].bytes = static_cast<std::uint32_t>(rest);
  offer(id, lane, place, now);
}

inline void PacketNetwork::arrive(Handle id, SwitchId here, Instant now) {
  Packet& packet = packets_[id];
  const bool ejects = here == packet.target;
  if (packet.kind == Kind::arrival) {
    if (!ejects) {
      packet.hop = topology_.route(
          {here, packet.target, packet.target_node, packet.routing_memory, turns_[here]});
    }
    // The tail cannot leave before it has arrived.
    if (!equal_rates_ && packet.lane != kNoLane) {
      const Duration lead = channel(packet.lane).rate.time_for(packet.bytes) -
                            (ejects ? machine_.nic : machine_.link).rate.time_for(packet.bytes);
      if (lead > Duration::zero()) {
        packet.kind = Kind::routed;
        calendar_.post({now + lead, here, id});
        return;
      }
    }
  }
  packet.kind = Kind::arrival;
  packet.waiting_since = now;
  if (ejects) {
    eject(id, now);
  } else {
    offer(id, packet.hop.link * lanes_per_link_ + packet.hop.lane, here, now);
  }
}

// As in SNAPPR, a packet that has credits goes ahead of larger ones that lack them.
inline void PacketNetwork::offer(Handle id, LaneId lane_id, Place place, Instant now) {
  Lane& lane = lanes_[lane_id];
  // Credits are cheaper to collect several at a time, so a whole packet that fits leaves them be.
  // A lane holds few of those; the credits of short packets could pile up.
  const std::int64_t bytes = packets_[id].bytes;
  if (injects(lane_id) || bytes < machine_.packet || lane.spent + bytes > lane_buffer_)
    collect_credits(lane, now);
  if (try_to_send(id, lane_id, now)) return;
  packets_[id].next = kNone;
  (lane.first_waiting == kNone ? lane.first_waiting : packets_[lane.last_waiting].next) = id;
  lane.last_waiting = id;
  lane.place = place;
  expect_credit(lane_id);
}

// True once the packet, or the whole train, has left.
inline bool PacketNetwork::try_to_send(Handle id, LaneId lane_id, Instant now) {
  Lane& lane = lanes_[lane_id];
  const std::int64_t buffer = injects(lane_id) ? machine_.buffer : lane_buffer_;
  const std::uint32_t bytes = packets_[id].bytes;
  while (std::int64_t{lane.spent} + bytes <= buffer) {
    lane.spent += bytes;
    const Packet& packet = packets_[id];
    const bool last =
        packet.kind != Kind::injection || --flights_[packet.flight].packets_to_make == 0;
    depart(last ? id : packets_.add(Packet(packet)), lane_id, now);
    if (last) return true;
    // Waiting behind the message's own packets is not queueing.
    packets_[id].waiting_since = port_free_[packets_[id].hop.link];
  }
  return false;
}

// Returns when the packet starts to leave.
inline Instant PacketNetwork::occupy(Port port, const Packet& packet, Duration sending,
                                     Instant now) {
  const Instant start = std::max(now, port_free_[port]);
  port_free_[port] = start + sending;
  if (options_.statistics) {
    PortStatistics& totals = statistics_[port];
    ++totals.packets;
    totals.bytes += packet.bytes;
    totals.busy += sending;
    totals.queued += static_cast<double>(std::max(start - packet.waiting_since, {}).count());
    totals.stalled += static_cast<double>(std::max(now - packet.waiting_since, {}).count());
  }
  return start;
}

inline void PacketNetwork::depart(Handle id, LaneId lane_id, Instant now) {
  const Channel& wire = channel(lane_id);
  Packet& packet = packets_[id];
  const Duration sending = wire.rate.time_for(packet.bytes);
  const Instant start = occupy(packet.hop.link, packet, sending, now);
  LaneId freed = std::exchange(packet.lane, lane_id);
  Instant freed_at = start + sending;
  Instant arrival = start + wire.latency;
  Place next = packet.hop.next;
  if (!options_.shared_links) [[unlikely]] {
    freed = std::exchange(packet.lane, kNoLane);
    freed_at += wire.latency;
    arrival += flights_[packet.flight].in_fabric;
    next = packet.target;
  }
  packet.kind = Kind::arrival;
  packet.identity = lane_id;
  calendar_.post({arrival, next, id});
  return_credit(freed, packet.bytes, freed_at);
}

// The NIC takes packets as fast as they come, so this port needs no credits.
inline void PacketNetwork::eject(Handle id, Instant now) {
  const Packet& packet = packets_[id];
  const Duration sending = machine_.nic.rate.time_for(packet.bytes);
  const Port port = first_injection_port_ + nodes_ + packet.target_node;
  const Instant sent = occupy(port, packet, sending, now) + sending;
  const Handle flight_id = packet.flight;
  Flight& flight = flights_[flight_id];
  flight.undelivered -= packet.bytes;
  return_credit(packet.lane, packet.bytes, sent);
  packets_.remove(id);
  if (flight.undelivered > 0) return;
  flights_.remove(flight_id);
  listener_->delivered(flight.token, std::max(sent + machine_.nic.latency, flight.not_before));
}

// Within a node, the receiving rank copies one message at a time.
void PacketNetwork::copy(Handle id, Instant now) {
  const Packet packet = packets_[id];
  const Flight flight = flights_[packet.flight];
  packets_.remove(id);
  flights_.remove(packet.flight);
  Instant& free = memory_free_[packet.target_node];
  free = std::max(now, free) + machine_.memory.rate.time_for(flight.undelivered);
  listener_->delivered(flight.token, free + machine_.memory.latency);
}

// `freed` is when the packet has left the buffer at the far end of the lane.
inline void PacketNetwork::return_credit(LaneId lane_id, std::uint32_t bytes, Instant freed) {
  if (lane_id == kNoLane) return;
  const Instant time = freed + channel(lane_id).latency;
  const Handle id = credits_.add({time, bytes, kNone});
  Lane& lane = lanes_[lane_id];
  if (lane.first_credit == kNone) {
    lane.first_credit = lane.last_credit = id;
  } else if (credits_[lane.last_credit].time <= time) {
    lane.last_credit = credits_[lane.last_credit].next = id;
  } else {
    Handle* link = &lane.first_credit;
    while (credits_[*link].time <= time) link = &credits_[*link].next;
    credits_[id].next = std::exchange(*link, id);
  }
  if (lane.first_waiting != kNone) expect_credit(lane_id);
}

inline void PacketNetwork::collect_credits(Lane& lane, Instant now) {
  while (lane.first_credit != kNone && credits_[lane.first_credit].time <= now) {
    const Credit& credit = credits_[lane.first_credit];
    lane.spent -= credit.bytes;
    credits_.remove(std::exchange(lane.first_credit, credit.next));
  }
}

inline void PacketNetwork::expect_credit(LaneId lane_id) {
  Lane& lane = lanes_[lane_id];
  if (lane.first_credit == kNone) return;
  const Instant time = credits_[lane.first_credit].time;
  if (lane.wake != Instant{} && lane.wake <= time) return;
  lane.wake = time;
  calendar_.post({time, lane.place, packets_.add({.identity = lane_id, .kind = Kind::credit})});
}

inline void PacketNetwork::wake(LaneId lane_id, Instant now) {
  Lane& lane = lanes_[lane_id];
  if (lane.wake != now) return;
  collect_credits(lane, now);
  while (lane.first_waiting != kNone) {
    const Handle next = packets_[lane.first_waiting].next;
    if (!try_to_send(lane.first_waiting, lane_id, now)) break;
    lane.first_waiting = next;
  }
  lane.wake = {};
  if (lane.first_waiting != kNone) expect_credit(lane_id);
}

Columns PacketNetwork::statistics() const {
  Columns table{{"port", {}}, {"packets", {}}, {"bytes", {}},
                {"busy", {}}, {"queued", {}},  {"stalled", {}}};
  const auto whole = [](double picoseconds) {
    return static_cast<std::int64_t>(std::min(picoseconds, 0x1p62));
  };
  for (Port port = 0; options_.statistics && port < first_injection_port_ + 2 * nodes_; ++port) {
    const PortStatistics& totals = statistics_[port];
    if (totals.packets == 0) continue;
    table["port"].push_back(port);
    table["packets"].push_back(totals.packets);
    table["bytes"].push_back(totals.bytes);
    table["busy"].push_back(totals.busy.count());
    table["queued"].push_back(whole(totals.queued));
    table["stalled"].push_back(whole(totals.stalled));
  }
  return table;
}

}  // namespace hopcast
