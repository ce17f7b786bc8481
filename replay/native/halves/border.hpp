// All that one half of a replay tells the other.
//
// A message is kept by the half to which it is travelling, and moves at each stage of its protocol.
// Its packets may wander through both, so they carry a name that the sending half gives it.
#pragma once

#include <variant>

#include "replay/native/halves/partition.hpp"
#include "replay/native/matcher.hpp"
#include "replay/native/packet.hpp"

namespace hopcast {

// What one window of time has left for the other half.
struct alignas(128) Mail {
  struct Parcel {
    Message message;
    Handle name;
    std::int64_t bytes;
  };

  struct Credit {
    Instant time;
    PortId port;
    std::uint32_t lane;
    std::uint32_t bytes;
  };

  std::vector<Packet> packets;
  std::vector<Credit> credits;
  std::vector<Parcel> parcels;
  std::vector<Handle> spent_names;

  [[nodiscard]] bool has_events() const { return !packets.empty() || !credits.empty(); }

  [[nodiscard]] bool empty() const {
    return !has_events() && parcels.empty() && spent_names.empty();
  }

  void clear() {
    packets.clear();
    credits.clear();
    parcels.clear();
    spent_names.clear();
  }
};

class Border {
 public:
  Border(const Partition& sides, Side own) : sides_(sides), own_(own) {}

  [[nodiscard]] static bool is_name(Handle token) { return token >= kHandles; }

  [[nodiscard]] bool owns(Rank rank) const { return sides_.of_rank[rank] == own_; }
  [[nodiscard]] bool owns_switch(SwitchId id) const { return sides_.of_switch[id] == own_; }

  void write_to(Mail& mail) { outgoing_ = &mail; }
  [[nodiscard]] Mail& outgoing() const { return *outgoing_; }

  // Gives the message's name, to be used as its token.
  Handle send(const Message& message, std::int64_t bytes) {
    return outgoing_->parcels.emplace_back(message, kHandles + names_.add(), bytes).name;
  }

  void reuse(Handle name) { names_.remove(name - kHandles); }

  // `token` is this half's own for the message that the other has named.
  void expect(Handle name, Handle token, std::int64_t bytes) {
    if (name - kHandles >= expected_.size()) expected_.resize(name - kHandles + 1);
    expected_[name - kHandles] = {bytes, token};
  }

  // The token, if these are the last of the message's bytes.
  Handle take_delivery(Handle name, std::int64_t bytes) {
    Expected& message = expected_[name - kHandles];
    message.undelivered -= bytes;
    if (message.undelivered > 0) return kNone;
    outgoing_->spent_names.push_back(name);
    return message.token;
  }

 private:
  struct Expected {
    std::int64_t undelivered;
    Handle token;
  };

  const Partition& sides_;
  Side own_;
  Mail* outgoing_ = nullptr;
  Pool<std::monostate> names_;
  LargeVector<Expected> expected_;  // by name
};

}  // namespace hopcast
