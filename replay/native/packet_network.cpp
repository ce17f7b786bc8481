#include "replay/native/packet_network.hpp"

#include "hopcast/native/error.hpp"
#include "replay/native/watch/port_watch.hpp"

namespace hopcast {
namespace {

Duration shortest_latency(const Machine& machine) {
  return std::ranges::min(machine.channels, {}, &Channel::latency).latency;
}

// No two packets come by one port at one time.
std::uint64_t fingerprint(Instant arrival, std::uint64_t port_and_lane) {
  return hash_of(arrival.time_since_epoch().count(), port_and_lane);
}

}  // namespace

PacketNetwork::PacketNetwork(const Machine& machine, Options options,
                             std::function<void()> still_busy)
    : machine_(machine),
      router_(machine.router),
      channels_(machine.channels.data()),
      options_(options),
      links_(machine.topology().links()),
      ports_in_all_(injection_port(std::ranges::max(machine.nic_of_rank) + 1)),
      lanes_per_port_(router_.all_lanes()),
      one_rate_(machine.has_one_rate()),
      routes_on_arrival_(router_.reads_queues() || router_.has_failures()),
      plain_(one_rate_ && router_.is_minimal() && !routes_on_arrival_),
      takes_turns_(machine.topology().takes_turns()),
      notes_departures_(options.watch != nullptr || router_.reads_queues()),
      ports_(ports_in_all_),
      lanes_(std::size_t{ports_in_all_} * lanes_per_port_),
      places_(ports_in_all_),
      queues_(router_.reads_queues() ? links_ : 0),
      memory_free_(machine.nic_of_rank.size()),
      calendar_(shortest_latency(machine), {this}) {
  for (const Nic nic : machine.nic_of_rank) seats_.push_back({nic, place_of_node(nic)});
  if (!options.shared_links) lone_time_.emplace(machine, std::move(still_busy));
}

inline PacketNetwork::Port& PacketNetwork::port(PortId id) {
  if (ports_[id].turns == 0) [[unlikely]]
    wire(id);
  return ports_[id];
}

[[gnu::noinline]] void PacketNetwork::wire(PortId id) {
  Port& port = ports_[id];
  port.turns = 1;
  port.onward = plain_ ? Onward::plain : Onward::careful;
  if (id >= links_) {
    const Nic nic = (id - links_) / 2;
    const bool injects = id == injection_port(nic);
    port.channel = injects ? Machine::kInjection : Machine::kEjection;
    port.far_end = machine_.switch_of(nic);
    places_[id] = place_of_node(nic);
  } else {
    const Topology& topology = machine_.topology();
    const auto [here, far_end] = topology.ends(id);
    const Turns turns = topology.turns(id);
    port.channel = machine_.channel(id);
    port.far_end = far_end;
    places_[id] = routes_on_arrival_ ? topology.first_link(here) : turns.first;
    port.turns = turns.count;
    port.turn = here % turns.count;
    if (const Border* border = options_.border;
        border != nullptr && border->owns_switch(here) != border->owns_switch(far_end))
      port.onward = border->owns_switch(here) ? Onward::abroad : Onward::from_abroad;
  }
  for (std::uint32_t lane = 0; lane < lanes_per_port_; ++lane)
    lane_of(id, lane).room = channels_[port.channel].buffer;
}

void PacketNetwork::send(const Transfer& transfer, Instant time) {
  const auto [from, place] = seats_[transfer.source];
  const auto [to, far_place] = seats_[transfer.destination];
  const bool leaves_node = place != far_place;
  Handle subject = transfer.token;
  const std::int64_t carried = transfer.bytes + (leaves_node ? machine_.header : 0);
  std::uint32_t bytes = static_cast<std::uint32_t>(carried) | Packet::kAlone;
  if (carried > machine_.packet || !leaves_node || lone_time_) {
    Flight flight{carried, {}, {}, {}, transfer.token, transfer.destination};
    if (lone_time_ && leaves_node) {
      flight.not_before = time + (*lone_time_)(transfer);
      flight.in_fabric = lone_time_->fabric_latency(transfer);
    }
    subject = flights_.add(flight);
    bytes = 0;
  }
  calendar_.post(time, Packet::kTransfer | transfer.identity, place, to, subject, bytes,
                 Course{from});
}

void PacketNetwork::set_alarm(Rank rank, Instant time) {
  calendar_.post(time, Packet::kAlarm | rank, seats_[rank].place);
}

void PacketNetwork::run(Listener& listener, const Heartbeat& heartbeat) {
  listener_ = &listener;
  // Many short runs add up to a heartbeat too.
  while (advance(kNoWindow, (delivered_ / kEventsInAHeartbeat + 1) * kEventsInAHeartbeat))
    heartbeat(delivered_);
}

void PacketNetwork::run_window(std::uint64_t window, Listener& listener) {
  listener_ = &listener;
  advance(window, INT64_MAX);
}

// True if it has stopped because `enough` packets have been delivered in all.
[[gnu::noinline]] bool PacketNetwork::advance(std::uint64_t last_window, std::int64_t enough) {
  while (calendar_.advance(
      last_window, [this](const Packet& packet) { handle(packet); },
      [this](const Packet& far, const Packet& near) { foresee(far, near); })) {
    if (delivered_ >= enough) return true;
  }
  return false;
}

void PacketNetwork::read(const Mail& mail) {
  for (const Packet& packet : mail.packets) {
    port(packet.came_by());
    calendar_.post_ahead(packet.time) = packet;
  }
  for (const auto& [time, id, lane, bytes] : mail.credits) return_credit(id, lane, bytes, time);
}

// Fetches the far event's ports, and what those of the near one, which are here by now, lead to.
[[gnu::always_inline]] inline void PacketNetwork::foresee(const Packet& far,
                                                          const Packet& near) const {
  __builtin_prefetch(&ports_[far.place]);
  if (far.is_arrival()) __builtin_prefetch(&ports_[far.came_by()]);
  if (near.is_arrival()) ports_[near.came_by()].credits.prefetch_end();
  const PortId likely = near.place + ports_[near.place].turn;
  if (likely >= ports_in_all_) return;
  __builtin_prefetch(&ports_[likely]);
  __builtin_prefetch(&lane_of(likely, 0));
}

[[gnu::always_inline]] inline void PacketNetwork::handle(const Packet& packet) {
  if (packet.is_arrival()) [[likely]] {
    if (packet.place >= links_) {
      offer<Role::ejection>(ejection_port(packet.target), packet);
    } else if (routes_on_arrival_) [[unlikely]] {
      route_on_arrival(packet);
    } else {
      offer<Role::link>(takes_turns_ ? take_turn(packet.place) : packet.place, packet);
    }
    return;
  }
  if (packet.time > kEndOfTime) refuse("the replay runs past 53 days of simulated time");
  if (packet.order < Packet::kArrival) {
    wake(static_cast<PortId>(packet.order), packet.time);
  } else if (packet.order < Packet::kAlarm) {
    start_transfer(packet);
  } else {
    listener_->alarm(static_cast<Rank>(packet.order), packet.time);
  }
}

// The whole packets wait as one train. The short last one waits alone, and so may pass them.
inline void PacketNetwork::start_transfer(const Packet& transfer) {
  const PortId id = injection_port(transfer.course.via);
  if (transfer.bytes != 0) return offer<Role::injection>(id, transfer);
  if (transfer.place == place_of_node(transfer.target)) return copy(transfer);
  const std::int64_t bytes = flights_[transfer.flight].undelivered;
  Packet packet = transfer;
  if (const Handle token = flights_[transfer.flight].token; Border::is_name(token))
    flights_.remove(std::exchange(packet.flight, token));
  packet.bytes = static_cast<std::uint32_t>(machine_.packet);
  if (bytes >= machine_.packet) offer_in_line<Role::injection>(id, packet, bytes / machine_.packet);
  packet.bytes = static_cast<std::uint32_t>(bytes % machine_.packet);
  if (packet.bytes > 0) offer_in_line<Role::injection>(id, packet, 1);
}

// Within a node, the receiving rank copies one message at a time.
[[gnu::noinline]] void PacketNetwork::copy(const Packet& packet) {
  const Flight flight = flights_[packet.flight];
  flights_.remove(packet.flight);
  Instant& free = memory_free_[flight.destination];
  free = std::max(packet.time, free) + machine_.memory.rate.time_for(flight.undelivered);
  ++delivered_;
  listener_->delivered(flight.token, free + machine_.memory.latency);
}

[[gnu::always_inline]] inline PortId PacketNetwork::take_turn(PortId first) {
  Port& leader = port(first);
  const std::uint32_t turn = leader.turn;
  leader.turn = turn + 1 == leader.turns ? 0 : turn + 1;
  return first + turn;
}

[[gnu::noinline]] void PacketNetwork::route_on_arrival(Packet packet) {
  const Router::Heading heading{ports_[packet.came_by()].far_end, machine_.switch_of(packet.target),
                                packet.target};
  PortId id = router_.next(heading, packet.course, fingerprint(packet.time, packet.order),
                           [&](LinkId link) { return queue_at(link, packet.time); });
  if (packet.course.leg != Course::Leg::rerouted) id = take_turn(id);
  if (router_.has_failed(id)) id = router_.reroute(heading, packet.course);
  offer<Role::link>(id, packet);
}

// As in SNAPPR, the packets that have not begun to leave.
inline std::uint64_t PacketNetwork::queue_at(PortId first, Instant now) {
  Queue& queue = queues_[first + port(first).turn];
  forget_departed(queue, now);
  return queue.length;
}

inline void PacketNetwork::forget_departed(Queue& queue, Instant now) {
  while (queue.last_booking != kNone) {
    Handle& oldest = bookings_[queue.last_booking].next;
    if (bookings_[oldest].start > now) break;
    if (oldest == queue.last_booking) queue.last_booking = kNone;
    bookings_.remove(std::exchange(oldest, bookings_[oldest].next));
    --queue.length;
  }
}

template <PacketNetwork::Role role>
inline void PacketNetwork::offer(PortId id, const Packet& packet) {
  Lane& lane = lane_of(id, role == Role::link ? packet.course.lane : 0);
  const std::uint32_t bytes = packet.length();
  if (lane.room < bytes || ports_[id].stalled_lanes > 0) [[unlikely]]
    return offer_in_line<role>(id, packet, 1);
  lane.room -= bytes;
  depart<role>(id, packet, packet.time);
}

// As in SNAPPR, a packet that has credits goes ahead of larger ones that lack them.
template <PacketNetwork::Role role>
void PacketNetwork::offer_in_line(PortId id, const Packet& packet, std::int64_t count) {
  if (port(id).credits.first_time() <= packet.time) catch_up<role>(id, packet.time);
  Lane& lane = lane_of(id, role == Role::link ? packet.course.lane : 0);
  const std::uint32_t bytes = packet.length();
  do {
    if (lane.room < bytes) return enqueue(id, packet, count);
    lane.room -= bytes;
    depart<role>(id, packet, packet.time);
  } while (role == Role::injection && --count > 0);
}

template <PacketNetwork::Role role>
inline void PacketNetwork::depart(PortId id, const Packet& packet, Instant now) {
  Port& out = ports_[id];
  const Channel& wire = channels_[out.channel];
  const std::uint32_t bytes = packet.length();
  const Duration sending = wire.rate.time_for_packet(bytes);
  const Instant start = later(now, out.free);
  if (notes_departures_) [[unlikely]]
    note_departure(id, packet, start, sending);
  out.free = start + sending;
  if (role != Role::injection && !lone_time_) {
    const PortId from = packet.came_by();
    return_credit(from, packet.order & 0xff, bytes,
                  start + sending + channels_[ports_[from].channel].latency);
  }
  if (role == Role::ejection) {
    // As in SNAPPR, the NIC makes room as soon as a packet's head arrives.
    return_credit(id, 0, bytes, start + 2 * wire.latency);
    deliver(packet, start + sending + wire.latency);
    return;
  }
  if (role == Role::injection && lone_time_) [[unlikely]] {
    return_credit(id, 0, bytes, start + sending + 2 * wire.latency);
    const Instant arrival = start + wire.latency + flights_[packet.flight].in_fabric;
    calendar_.post_ahead(arrival) = {arrival,
                                     Packet::kArrival | std::uint64_t{id} << 8,
                                     place_of_node(packet.target),
                                     packet.target,
                                     packet.flight,
                                     packet.bytes};
    return;
  }
  forward(id, packet, start + wire.latency);
}

[[gnu::always_inline]] inline void PacketNetwork::forward(PortId id, const Packet& packet,
                                                          Instant arrival) {
  const Port& out = ports_[id];
  const Router::Heading heading{out.far_end, machine_.switch_of(packet.target), packet.target};
  const std::uint64_t order = Packet::kArrival | std::uint64_t{id} << 8 | packet.course.lane;
  if (out.onward != Onward::plain) [[unlikely]] {
    return forward_with_care(heading, out, packet.course,
                             {arrival, order, 0, packet.target, packet.flight, packet.bytes});
  }
  Packet& next = calendar_.post_ahead(arrival) = packet;
  next.time = arrival;
  next.order = order;
  next.course.lane = 0;
  next.place = heading.here == heading.target ? place_of_node(packet.target)
                                              : router_.minimal(heading, next.course);
}

[[gnu::noinline]] void PacketNetwork::forward_with_care(const Router::Heading& heading,
                                                        const Port& out, Course course,
                                                        Packet next) {
  PortId likely_port = ejection_port(next.target);
  if (heading.here == heading.target) {
    next.place = place_of_node(next.target);
  } else {
    next.course = course;
    if (routes_on_arrival_) {
      next.place = machine_.topology().first_link(heading.here);
      if (!one_rate_) likely_port = likely_link(heading, course);
    } else {
      likely_port = next.place = router_.next(
          heading, next.course, fingerprint(next.time, next.order), [](LinkId) { return 0; });
    }
  }
  if (!one_rate_) {
    next.time +=
        machine_.lead(out.channel, channels_[port(likely_port).channel].healthy, next.length());
  }
  if (out.onward == Onward::abroad) return options_.border->outgoing().packets.push_back(next);
  calendar_.post_ahead(next.time) = next;
}

// Before the switch has chosen. Links that are taken in turn are of one class.
inline PortId PacketNetwork::likely_link(const Router::Heading& heading, Course course) {
  if (Course fresh; course.leg != Course::Leg::rerouted) {
    const PortId link = router_.minimal(heading, fresh);
    if (!router_.has_failed(link) || port(link).turns > 1) return link;
  }
  return router_.reroute(heading, course);
}

[[gnu::always_inline]] inline void PacketNetwork::deliver(const Packet& packet, Instant time) {
  ++delivered_;
  if (Border::is_name(packet.flight)) [[unlikely]] {
    const Handle token = options_.border->take_delivery(packet.flight, packet.length());
    if (token != kNone) listener_->delivered(token, time);
    return;
  }
  if (packet.is_alone()) return listener_->delivered(packet.flight, time);
  Flight& flight = flights_[packet.flight];
  flight.undelivered -= packet.bytes;
  if (flight.undelivered > 0) return;
  flights_.remove(packet.flight);
  listener_->delivered(flight.token, later(time, flight.not_before));
}

[[gnu::noinline]] void PacketNetwork::note_departure(PortId id, const Packet& packet, Instant start,
                                                     Duration sending) {
  Port& out = ports_[id];
  if (router_.reads_queues() && id < links_) {
    Queue& queue = queues_[id];
    forget_departed(queue, packet.time);
    const Handle booking = bookings_.add(start, kNone);
    bookings_[booking].next = queue.last_booking == kNone
                                  ? booking
                                  : std::exchange(bookings_[queue.last_booking].next, booking);
    queue.last_booking = booking;
    ++queue.length;
  }
  if (options_.watch == nullptr) return;
  const bool alone = packet.is_alone();
  Instant since = packet.time;
  // Waiting behind the message's own packets is not queueing.
  if (out.channel == Machine::kInjection && !alone)
    since = std::max(since, std::exchange(flights_[packet.flight].sent_until, start + sending));
  options_.watch->departs({id, packet.came_by(), out.channel,
                           alone ? packet.flight : flights_[packet.flight].token, packet.length(),
                           packet.time, since, out.free, start, start + sending,
                           out.stalled_lanes > 0});
}

[[gnu::always_inline]] inline void PacketNetwork::return_credit(PortId id, std::uint32_t lane,
                                                                std::uint32_t bytes, Instant time) {
  Port& out = ports_[id];
  if (out.credits.is_full()) [[unlikely]] {
    if (out.onward == Onward::from_abroad) return send_credit_abroad({time, id, lane, bytes});
    make_room_for_credit(id);
  }
  out.credits.add({time, bytes, lane});
  if (time < out.wake && (out.free < out.wake || out.stalled_lanes > 1)) [[unlikely]]
    expect_credit(id);
}

[[gnu::noinline]] void PacketNetwork::send_credit_abroad(const Mail::Credit& credit) {
  options_.border->outgoing().credits.push_back(credit);
}

[[gnu::always_inline]] inline void PacketNetwork::collect_credits(PortId id, Instant now) {
  Lane* lanes = &lane_of(id, 0);
  ports_[id].credits.collect(
      now, [lanes](const Credits::Credit& credit) { lanes[credit.lane].room += credit.bytes; });
}

// The port's own events of this window may be still to come.
[[gnu::noinline]] void PacketNetwork::make_room_for_credit(PortId id) {
  Port& out = ports_[id];
  if (out.stalled_lanes == 0) collect_credits(id, calendar_.settled_until());
  out.credits.grow_if_nearly_full(credit_memory_);
}

[[gnu::noinline]] void PacketNetwork::enqueue(PortId id, const Packet& packet, std::int64_t count) {
  Port& out = ports_[id];
  Lane& lane = lane_of(id, packet.course.lane);
  const Handle train = trains_.add(packet, count, kNone);
  if (router_.reads_queues() && id < links_) ++queues_[id].length;
  if (lane.last_waiting != kNone) {
    trains_[train].next = std::exchange(trains_[lane.last_waiting].next, train);
    lane.last_waiting = train;
    return;
  }
  lane.last_waiting = trains_[train].next = train;
  if (out.stalled_lanes++ == 0) {
    out.wake = kNever;
    if (options_.watch != nullptr) options_.watch->runs_out_of_credits(id, packet.time);
  }
  expect_credit(id);
}

// Takes the credits that have come, and sends the packets that waited for them.
template <PacketNetwork::Role role>
inline void PacketNetwork::catch_up(PortId id, Instant now) {
  Port& out = ports_[id];
  collect_credits(id, now);
  if (out.stalled_lanes == 0) return;
  for (std::uint32_t lane = 0; lane < (role == Role::link ? lanes_per_port_ : 1); ++lane)
    release<role>(id, lane, now);
  if (out.stalled_lanes == 0) out.wake = {};
}

template <PacketNetwork::Role role>
inline void PacketNetwork::release(PortId id, std::uint32_t index, Instant now) {
  Port& out = ports_[id];
  Lane& lane = lane_of(id, index);
  while (lane.last_waiting != kNone) {
    const Handle first = trains_[lane.last_waiting].next;
    Train& train = trains_[first];
    const std::uint32_t bytes = train.packet.length();
    if (lane.room < bytes) return;
    lane.room -= bytes;
    depart<role>(id, train.packet, now);
    if (--train.length > 0) continue;
    if (role == Role::link && router_.reads_queues()) --queues_[id].length;
    trains_[lane.last_waiting].next = train.next;
    trains_.remove(first);
    if (first != lane.last_waiting) continue;
    lane.last_waiting = kNone;
    --out.stalled_lanes;
  }
}

// While the port is busy, it matters when a credit comes only if lanes compete for the next turn.
inline void PacketNetwork::expect_credit(PortId id) {
  Port& out = ports_[id];
  const Instant first = out.credits.first_time();
  const Instant time = out.stalled_lanes > 1 ? first : std::max(first, out.free);
  if (time >= out.wake) return;
  out.wake = time;
  calendar_.post(time, Packet::kWake | id, places_[id]);
}

[[gnu::noinline]] void PacketNetwork::wake(PortId id, Instant now) {
  Port& out = ports_[id];
  if (out.wake != now) return;
  if (out.channel == Machine::kInjection) {
    catch_up<Role::injection>(id, now);
  } else if (out.channel == Machine::kEjection) {
    catch_up<Role::ejection>(id, now);
  } else {
    catch_up<Role::link>(id, now);
  }
  if (out.stalled_lanes == 0) return;
  out.wake = kNever;
  expect_credit(id);
}

}  // namespace hopcast
