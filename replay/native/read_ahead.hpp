// Unfolds the ranks' calls on a second core, a block ahead of the replay that takes them.
#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <thread>

#include "hopcast/native/cursor.hpp"

namespace hopcast {

// One rank's calls, as its cursor would give them. The cursor must not pass over any.
class CallsAhead {
 public:
  CallsAhead(Cursor cursor, std::size_t block_words);

  [[gnu::always_inline]] bool next(Call& call) {
    if (word_ == end_ && !take_block()) [[unlikely]]
      return false;
    const std::int64_t* word = word_;
    __builtin_prefetch(word + kWordsAhead);
    node_ = static_cast<NodeId>(*word++);
    const Node& node = nodes_[node_];
    call = node.constants;
    for (FieldSet fields = node.computed & wanted_; fields != 0; fields &= fields - 1)
      call.values[std::countr_zero(fields)] = *word++;
    word_ = word;
    ++calls_read_;
    return true;
  }

  [[nodiscard]] NodeId node() const { return node_; }
  [[nodiscard]] std::int64_t calls_read() const { return calls_read_; }

  // Fills the spare block, if it is empty and no other thread is at it. False if not.
  bool fill();

 private:
  static constexpr std::size_t kWordsAhead = 32;

  enum class Spare : std::uint8_t { empty, filling, full };

  // For each call, its node and the fields that are not constants.
  struct Block {
    Values words;
    std::size_t size = 0;
    bool is_last = false;
    std::exception_ptr error;  // which ended it
  };

  bool take_block();

  const std::int64_t* word_ = nullptr;
  const std::int64_t* end_ = nullptr;
  const Node* nodes_;
  std::int64_t calls_read_;
  FieldSet wanted_;
  NodeId node_ = -1;
  Block in_hand_;

  alignas(128) std::atomic<Spare> spare_is_ = Spare::empty;
  Block spare_;
  std::size_t block_words_;
  Cursor cursor_;
};

class ReadAhead {
 public:
  explicit ReadAhead(std::size_t ranks);

  CallsAhead& add(Cursor cursor) { return ranks_.emplace_back(std::move(cursor), block_words_); }

  // After the last add(). Where the thread falls behind, a rank fills its own block.
  void start();

 private:
  std::size_t block_words_;
  std::deque<CallsAhead> ranks_;
  std::jthread thread_;
};

}  // namespace hopcast
