// Layer 1, lower half: how a message gets from its send to its receive.
//
// Up to the eager limit, the send completes at once and the data travels unasked. Above it, as in
// SST/macro: a header, the receiver's request, the payload, and a reply that completes the send.
// All of this goes on outside MPI calls.
#pragma once

#include <array>

#include "replay/native/halves/border.hpp"
#include "replay/native/matcher.hpp"
#include "replay/native/network.hpp"
#include "replay/native/watch/message_watch.hpp"

namespace hopcast {

inline constexpr std::int64_t kControlBytes = 64;

// Something a rank can wait for: one or more messages, or a whole collective.
struct alignas(32) Request {
  enum class Interest : std::uint8_t { none, awaited, racing, released };

  Instant done;  // final once nothing is pending
  Rank rank = 0;
  std::int32_t pending = 0;
  Duration owed{};  // the overhead of its receives
  Handle collective = kNone;
  Interest interest : 2 = Interest::none;
  std::uint32_t slot : 30 = 0;  // known to a Race
};
static_assert(sizeof(Request) == 32);

class Protocols {
 public:
  Protocols(Network& network, Pool<Request>& requests, std::int64_t eager_limit,
            MessageWatch* watch, Border* border)
      : network_(network),
        requests_(requests),
        eager_limit_(eager_limit),
        watch_(watch),
        border_(border) {}

  struct Outgoing {
    Envelope envelope;
    std::int64_t bytes;
    std::uint64_t identity;
    Instant time;
  };

  // Each adds what it leaves to be done to `request`, which for a send may be kNone.
  void send(const Outgoing& outgoing, bool synchronous, Handle request) {
    const Envelope& envelope = outgoing.envelope;
    const Handle id =
        is_abroad(envelope.destination()) ? messages_.add(envelope) : match_send(envelope);
    Message& message = messages_[id];
    message.bytes = outgoing.bytes;
    message.identity = outgoing.identity;
    if (!synchronous && outgoing.bytes <= eager_limit_) {
      transmit(id, Message::Stage::eager, outgoing.time);
    } else {
      message.sender = owe(request);
      transmit(id, Message::Stage::header, outgoing.time);
    }
  }

  // Takes over a message that the other half of the replay has sent on its way, and gives its
  // token.
  Handle adopt(const Message& sent) {
    if (sent.stage != Message::Stage::eager && sent.stage != Message::Stage::header)
      return messages_.add(sent);
    const Handle id = match_send(sent.envelope);
    Message& message = messages_[id];
    message.sender = sent.sender;
    message.bytes = sent.bytes;
    message.identity = sent.identity;
    message.stage = sent.stage;
    return id;
  }

  void receive(const Envelope& envelope, Instant time, Handle request) {
    const Matcher::Search search = matcher_.search(envelope);
    const Handle id = search.found;
    if (id == kNone || messages_[id].stage == Message::Stage::unsent) {
      matcher_.add(search, messages_.add(envelope, time, owe(request)));
      return;
    }
    matcher_.remove(search);
    Message& message = messages_[id];
    if (watch_ != nullptr && message.arrived) [[unlikely]]
      watch_->received(id, message, request, time);
    message.ready = later(message.ready, time);
    if (message.arrived && message.stage == Message::Stage::eager) {
      extend(request, message.ready);
      messages_.remove(id);
      return;
    }
    message.receiver = owe(request);
    if (message.arrived) transmit(id, Message::Stage::request, message.ready);
  }

  // Done when the next message that no receive has claimed has arrived, or its header has.
  void probe(const Envelope& envelope, Handle request) {
    const Matcher::Search search = matcher_.search(envelope);
    const Handle id = search.found;
    if (id == kNone || messages_[id].stage == Message::Stage::unsent) {
      matcher_.add(search, messages_.add(envelope, Instant{}, kNone, owe(request)));
    } else if (messages_[id].arrived) {
      if (watch_ != nullptr) watch_->probed(id, request);
      extend(request, messages_[id].ready);
    } else {
      messages_[id].prober = owe(request);
    }
  }

  // One-sided: the data goes out, and a reply, with any data that was asked for, ends it.
  void access(const Outgoing& outgoing, std::int64_t reply_bytes, Handle request, Handle epoch) {
    const Handle id = messages_.add(outgoing.envelope, Instant{}, owe(epoch), kNone, owe(request));
    messages_[id].bytes = std::max(outgoing.bytes, kControlBytes);
    messages_[id].identity = outgoing.identity;
    messages_[id].stage = Message::Stage::access;
    const Transfer transfer = next_transfer(id, outgoing.time);
    messages_[id].bytes = std::max(reply_bytes, kControlBytes);
    dispatch(transfer, outgoing.time);
  }

  // A token whose delivery does nothing but finish the request.
  Handle token_for(Handle request) {
    const Handle id = messages_.add(Envelope{}, Instant{}, owe(request));
    messages_[id].stage = Message::Stage::reply;
    return id;
  }

  // Calls `finished` for each request that this delivery leaves with nothing pending.
  template <typename Finished>
  void delivered(Handle id, Instant time, const Finished& finished) {
    Message& message = messages_[id];
    if (watch_ != nullptr) [[unlikely]]
      watch_->arrives(id, message, time);
    std::array<std::pair<Handle, Instant>, 2> paid{};
    switch (message.stage) {
      case Message::Stage::eager:
      case Message::Stage::header:
        message.arrived = true;
        message.ready = later(message.ready, time);
        paid[0] = {std::exchange(message.prober, kNone), time};
        if (message.receiver == kNone) break;
        if (message.stage == Message::Stage::header) {
          transmit(id, Message::Stage::request, message.ready);
        } else {
          paid[1] = {message.receiver, message.ready};
          messages_.remove(id);
        }
        break;
      case Message::Stage::request:
        transmit(id, Message::Stage::payload, time);
        break;
      case Message::Stage::payload:
        paid[0] = {std::exchange(message.receiver, kNone), time};
        message.bytes = kControlBytes;
        [[fallthrough]];
      case Message::Stage::access:
        transmit(id, Message::Stage::reply, time);
        break;
      default:
        paid = {{{message.sender, time}, {message.receiver, time}}};
        messages_.remove(id);
    }
    for (const auto& [request, when] : paid) {
      if (request == kNone) continue;
      extend(request, when);
      if (--requests_[request].pending == 0) finished(request);
    }
  }

  [[nodiscard]] const Matcher& unmatched() const { return matcher_; }

 private:
  [[nodiscard]] bool is_abroad(Rank rank) const {
    return border_ != nullptr && !border_->owns(rank);
  }

  // The message that the send's receive or probe has begun, or else a new one.
  [[gnu::always_inline]] Handle match_send(const Envelope& envelope) {
    const Matcher::Search search = matcher_.search(envelope);
    Handle id = search.found;
    if (id == kNone || messages_[id].stage != Message::Stage::unsent) {
      matcher_.add(search, id = messages_.add(envelope));
    } else if (messages_[id].receiver != kNone) {
      matcher_.remove(search);
    }
    return id;
  }

  Handle owe(Handle request) {
    if (request != kNone) ++requests_[request].pending;
    return request;
  }

  void extend(Handle request, Instant time) {
    requests_[request].done = later(requests_[request].done, time);
  }

  void transmit(Handle id, Message::Stage stage, Instant time) {
    messages_[id].stage = stage;
    dispatch(next_transfer(id, time), time);
  }

  [[gnu::always_inline]] Transfer next_transfer(Handle id, Instant time) {
    const Message& message = messages_[id];
    const Message::Stage stage = message.stage;
    const bool control = stage == Message::Stage::header || stage == Message::Stage::request;
    Transfer transfer{message.envelope.source(), message.envelope.destination(),
                      control ? kControlBytes : std::max<std::int64_t>(message.bytes, 1),
                      message.identity, id};
    if (stage == Message::Stage::request || stage == Message::Stage::reply) {
      std::swap(transfer.source, transfer.destination);
    }
    if (watch_ != nullptr) [[unlikely]]
      watch_->departs(message, transfer, time);
    return transfer;
  }

  [[gnu::always_inline]] void dispatch(Transfer transfer, Instant time) {
    if (is_abroad(transfer.destination)) [[unlikely]] {
      const Handle name = border_->send(messages_[transfer.token], transfer.bytes);
      messages_.remove(std::exchange(transfer.token, name));
    }
    network_.send(transfer, time);
  }

  Network& network_;
  Pool<Request>& requests_;
  Pool<Message> messages_;
  Matcher matcher_{messages_};
  std::int64_t eager_limit_;
  MessageWatch* watch_;
  Border* border_;
};

}  // namespace hopcast
