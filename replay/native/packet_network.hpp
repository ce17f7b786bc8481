// The packet model: output queues, credits, virtual channels and cut-through, as in SST/macro's
// SNAPPR.
//
// A port serves packets in the order in which they got their credits, so a packet's departure is
// known when it has them, and a hop costs one event. Credits on their way back sit in a list that
// the port reads when it needs them. They cost an event only when the port would otherwise stand
// idle with packets waiting, and then one event takes all that have come.
#pragma once

#include <optional>

#include "replay/native/credits.hpp"
#include "replay/native/halves/border.hpp"
#include "replay/native/lone_time.hpp"

namespace hopcast {

class PortWatch;

class PacketNetwork final : public Network {
 public:
  struct Options {
    bool shared_links = true;  // if not, only NICs and memory are contended
    PortWatch* watch = nullptr;
    Border* border = nullptr;  // if this is half of a network, with shared links and no watch
  };

  // `still_busy` is for LoneTime.
  PacketNetwork(const Machine& machine, Options options, std::function<void()> still_busy = [] {});

  void send(const Transfer& transfer, Instant time) override;
  void set_alarm(Rank rank, Instant time) override;
  void run(Listener& listener, const Heartbeat& heartbeat) override;

  // For a half, in place of run().
  void read(const Mail& mail);
  void run_window(std::uint64_t window, Listener& listener);
  [[nodiscard]] std::uint64_t next_window() const { return calendar_.next_window(); }
  [[nodiscard]] std::int64_t delivered() const { return delivered_; }

 private:
  struct Flight {
    std::int64_t undelivered;
    Instant sent_until;  // kept for a watch
    Instant not_before;  // these two are used if links are not shared
    Duration in_fabric;
    Handle token;
    Rank destination;
  };

  // Packets alike that lack credits; only a NIC has more than one at a time.
  struct Train {
    Packet packet;
    std::int64_t length;
    Handle next;
  };

  struct Booking {
    Instant start;
    Handle next;
  };

  struct Lane {
    std::uint32_t room;   // zero until the port is first used
    Handle last_waiting;  // in a ring
  };

  // How packets go on from a port. One that is `from_abroad` is a copy of the other half's, and has
  // no room for credits, since it passes them on.
  enum class Onward : std::uint8_t { plain, careful, abroad, from_abroad };

  // What each packet needs fills one cache line.
  struct alignas(64) Port {
    Instant free;
    Instant wake;  // the posted one; kNever if packets wait without one, zero if none waits
    std::uint64_t stamp;
    [[no_unique_address]] Credits credits;
    SwitchId far_end;
    Machine::ChannelId channel;
    std::uint16_t turns;  // zero until the port is first used
    std::uint16_t turn;
    std::uint8_t stalled_lanes;
    Onward onward;
  };
  static_assert(sizeof(Port) == 64);

  // Kept only for routing that reads queues.
  struct Queue {
    Handle last_booking;   // in a ring
    std::uint32_t length;  // packets that wait or are booked
  };

  struct Seat {
    Nic nic;
    Place place;
  };

  struct Stamps {
    const PacketNetwork* network;

    // The calendar asks a little before the event is handled.
    std::uint64_t& operator()(const Packet& packet) const {
      __builtin_prefetch(&network->lane_of(packet.place, 0));
      return network->ports_[packet.place].stamp;
    }
  };

  enum class Role : std::uint8_t { injection, link, ejection };

  bool advance(std::uint64_t last_window, std::int64_t enough);
  void foresee(const Packet& far, const Packet& near) const;
  void handle(const Packet& packet);
  void start_transfer(const Packet& transfer);
  void copy(const Packet& packet);
  void route_on_arrival(Packet packet);
  PortId take_turn(PortId first);
  std::uint64_t queue_at(PortId first, Instant now);
  void forget_departed(Queue& queue, Instant now);

  template <Role role>
  [[gnu::always_inline]] void offer(PortId id, const Packet& packet);
  template <Role role>
  [[gnu::noinline]] void offer_in_line(PortId id, const Packet& packet, std::int64_t count);
  template <Role role>
  [[gnu::always_inline]] void depart(PortId id, const Packet& packet, Instant now);
  void forward(PortId id, const Packet& packet, Instant arrival);
  void forward_with_care(const Router::Heading& heading, const Port& out, Course course,
                         Packet next);
  PortId likely_link(const Router::Heading& heading, Course course);
  void deliver(const Packet& packet, Instant time);
  void note_departure(PortId id, const Packet& packet, Instant start, Duration sending);

  void return_credit(PortId id, std::uint32_t lane, std::uint32_t bytes, Instant time);
  void send_credit_abroad(const Mail::Credit& credit);
  void collect_credits(PortId id, Instant now);
  void make_room_for_credit(PortId id);
  void enqueue(PortId id, const Packet& packet, std::int64_t count);
  template <Role role>
  [[gnu::always_inline]] void catch_up(PortId id, Instant now);
  template <Role role>
  [[gnu::always_inline]] void release(PortId id, std::uint32_t lane, Instant now);
  void expect_credit(PortId id);
  void wake(PortId id, Instant now);

  Port& port(PortId id);
  void wire(PortId id);
  [[nodiscard]] Lane& lane_of(PortId id, std::uint32_t lane) const {
    return lanes_[std::size_t{id} * lanes_per_port_ + lane];
  }
  [[nodiscard]] PortId injection_port(Nic nic) const { return links_ + 2 * nic; }
  [[nodiscard]] PortId ejection_port(Nic nic) const { return links_ + 2 * nic + 1; }

  // With one place for all of a node's events, its ranks learn of deliveries in one order only.
  [[nodiscard]] Place place_of_node(Nic nic) const {
    return ejection_port(nic - nic % machine_.nics_per_node);
  }

  const Machine& machine_;
  const Router& router_;
  const Channel* channels_;
  Options options_;
  LinkId links_;
  PortId ports_in_all_;
  std::uint32_t lanes_per_port_;
  bool one_rate_;
  bool routes_on_arrival_;  // if not, a packet's next port is chosen as it leaves the one before
  bool plain_;
  bool takes_turns_;
  bool notes_departures_;
  std::int64_t delivered_ = 0;
  Listener* listener_ = nullptr;
  std::optional<LoneTime> lone_time_;

  std::vector<Seat> seats_;  // by rank
  Pool<Flight> flights_;
  Pool<Train> trains_;
  HugePageResource pages_;
  std::pmr::monotonic_buffer_resource credit_memory_{&pages_};
  Pool<Booking> bookings_;
  ZeroedArray<Port> ports_;
  ZeroedArray<Lane> lanes_;
  ZeroedArray<Place> places_;
  ZeroedArray<Queue> queues_;
  ZeroedArray<Instant> memory_free_;
  Calendar<Packet, Stamps> calendar_;
};

}  // namespace hopcast
