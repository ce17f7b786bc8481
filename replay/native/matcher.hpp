// Pairs sends with receives. A trace has no wildcards left and MPI keeps order, so the nth send on
// a channel meets the nth receive, whenever either happens.
#pragma once

#include <utility>

#include "hopcast/native/communicator.hpp"
#include "replay/native/pool.hpp"
#include "replay/native/time.hpp"

namespace hopcast {

// Two words, since four halves would be joined by way of memory for each search.
class Envelope {
 public:
  Envelope() = default;
  Envelope(Rank source, Rank destination, std::int32_t communicator, std::int32_t tag)
      : ranks_(join(source, destination)), context_(join(communicator, tag)) {}

  [[nodiscard]] Rank source() const { return static_cast<Rank>(ranks_ >> 32U); }
  [[nodiscard]] Rank destination() const { return static_cast<Rank>(ranks_); }

  // Negative inside collectives.
  [[nodiscard]] std::int32_t tag() const { return static_cast<std::int32_t>(context_); }

  // Successive ranks that talk to peers equally far away get successive numbers, so that a sweep
  // over many ranks does not jump about in memory.
  [[nodiscard]] std::uint64_t hash(unsigned bits) const {
    const std::uint64_t apart = static_cast<std::uint32_t>(source() - destination());
    const std::uint64_t mixed = apart * 0x9e3779b97f4a7c15U + context_ * 0xbf58476d1ce4e5b9U;
    return (mixed + (ranks_ << (64 - bits))) >> (64 - bits);
  }

  auto operator<=>(const Envelope&) const = default;

 private:
  static std::uint64_t join(std::uint32_t high, std::uint32_t low) {
    return std::uint64_t{high} << 32U | low;
  }

  std::uint64_t ranks_ = 0;
  std::uint64_t context_ = 0;
};

struct alignas(64) Message {
  // What is on its way, or has arrived last.
  enum class Stage : std::uint8_t { unsent, eager, header, request, payload, reply, access };

  Envelope envelope;
  Instant ready;            // the later of its arrival and the posting of its receive, so far
  Handle receiver = kNone;  // requests
  Handle prober = kNone;
  Handle sender = kNone;
  Handle next = kNone;
  std::int64_t bytes = 0;
  std::uint64_t identity = 0;
  Stage stage = Stage::unsent;
  bool arrived = false;
};

// Holds the messages that lack one of their ends.
class Matcher {
  struct Bucket {
    Handle first = kNone;
    Handle last = kNone;
  };

 public:
  // Good until the matcher changes.
  struct Search {
    Bucket* bucket;
    Handle before;
    Handle found;
  };

  explicit Matcher(Pool<Message>& messages) : messages_(messages), buckets_(1U << bits_) {}

  // For the oldest message on the channel; all on one channel lack the same end.
  [[gnu::always_inline]] Search search(const Envelope& envelope) {
    Bucket& bucket = bucket_of(envelope);
    Search search{&bucket, kNone, bucket.first};
    while (search.found != kNone && messages_[search.found].envelope != envelope)
      search.found = messages_[search.before = search.found].next;
    return search;
  }

  [[gnu::always_inline]] void add(const Search& search, Handle id) {
    append(*search.bucket, id);
    if (++count_ >> (bits_ - kSparseBits) != 0) [[unlikely]]
      grow();
  }

  [[gnu::always_inline]] void remove(const Search& search) {
    Bucket& bucket = *search.bucket;
    const Handle next = messages_[search.found].next;
    (search.before == kNone ? bucket.first : messages_[search.before].next) = next;
    if (next == kNone) bucket.last = search.before;
    --count_;
  }

  template <typename Visit>
  void for_each(const Visit& visit) const {
    for (const Bucket& bucket : buckets_) {
      for (Handle id = bucket.first; id != kNone; id = messages_[id].next) visit(messages_[id]);
    }
  }

 private:
  // Most buckets are kept empty, so that a search's branches can be predicted.
  static constexpr unsigned kSparseBits = 2;

  Bucket& bucket_of(const Envelope& envelope) { return buckets_[envelope.hash(bits_)]; }

  void append(Bucket& bucket, Handle id) {
    messages_[id].next = kNone;
    (bucket.first == kNone ? bucket.first : messages_[bucket.last].next) = id;
    bucket.last = id;
  }

  [[gnu::noinline]] void grow() {
    const LargeVector<Bucket> old =
        std::exchange(buckets_, LargeVector<Bucket>(std::size_t{2} << bits_));
    ++bits_;
    for (const Bucket& bucket : old) {
      for (Handle next = bucket.first; next != kNone;) {
        const Handle id = std::exchange(next, messages_[next].next);
        append(bucket_of(messages_[id].envelope), id);
      }
    }
  }

  Pool<Message>& messages_;
  unsigned bits_ = 10;
  LargeVector<Bucket> buckets_;
  std::size_t count_ = 0;
};

}  // namespace hopcast
