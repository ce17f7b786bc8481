// Pairs sends with receives. A trace has no wildcards left and MPI keeps order, so the nth send on
// a channel meets the nth receive, whenever either happens.
#pragma once

#include <array>
#include <bit>
#include <utility>

#include "hopcast/native/communicator.hpp"
#include "replay/native/pool.hpp"
#include "replay/native/time.hpp"

namespace hopcast {

struct Envelope {
  Rank source = 0;
  Rank destination = 0;
  std::int32_t communicator = 0;
  std::int32_t tag = 0;  // negative inside collectives

  bool operator==(const Envelope&) const = default;
};

struct Message {
  // What is on its way, or has arrived last.
  enum class Stage : std::uint8_t { unsent, eager, header, request, payload, reply, access };

  Envelope envelope;
  std::int64_t bytes = 0;
  std::uint64_t identity = 0;
  Instant ready;          // the later of its arrival and the posting of its receive, so far
  Handle sender = kNone;  // requests
  Handle receiver = kNone;
  Handle prober = kNone;
  Handle next = kNone;
  Stage stage = Stage::unsent;
  bool arrived = false;
};

// Holds the messages that lack one of their ends.
class Matcher {
 public:
  explicit Matcher(Pool<Message>& messages) : messages_(messages), buckets_(1U << bits_) {}

  // The oldest message on the channel; all on one channel lack the same end.
  [[nodiscard]] Handle first(const Envelope& envelope) const {
    Handle id = buckets_[bucket_of(envelope)].first;
    while (id != kNone && messages_[id].envelope != envelope) id = messages_[id].next;
    return id;
  }

  void add(Handle id) {
    if (++count_ > buckets_.size()) grow();
    append(id);
  }

  void remove(Handle id) {
    Bucket& bucket = buckets_[bucket_of(messages_[id].envelope)];
    Handle before = kNone;
    Handle* link = &bucket.first;
    while (*link != id) link = &messages_[before = *link].next;
    *link = messages_[id].next;
    if (bucket.last == id) bucket.last = before;
    --count_;
  }

  template <typename Visit>
  void for_each(const Visit& visit) const {
    for (const Bucket& bucket : buckets_) {
      for (Handle id = bucket.first; id != kNone; id = messages_[id].next) visit(messages_[id]);
    }
  }

 private:
  struct Bucket {
    Handle first = kNone;
    Handle last = kNone;
  };

  [[nodiscard]] std::size_t bucket_of(const Envelope& envelope) const {
    const auto [ranks, context] = std::bit_cast<std::array<std::uint64_t, 2>>(envelope);
    return (ranks * 0x9e3779b97f4a7c15U + context * 0xbf58476d1ce4e5b9U) >> (64 - bits_);
  }

  void append(Handle id) {
    Bucket& bucket = buckets_[bucket_of(messages_[id].envelope)];
    messages_[id].next = kNone;
    (bucket.first == kNone ? bucket.first : messages_[bucket.last].next) = id;
    bucket.last = id;
  }

  void grow() {
    const std::vector<Bucket> old =
        std::exchange(buckets_, std::vector<Bucket>(std::size_t{2} << bits_));
    ++bits_;
    for (const Bucket& bucket : old) {
      for (Handle id = bucket.first; id != kNone;) append(std::exchange(id, messages_[id].next));
    }
  }

  Pool<Message>& messages_;
  unsigned bits_ = 12;
  std::vector<Bucket> buckets_;
  std::size_t count_ = 0;
};

}  // namespace hopcast
