#include "replay/native/read_ahead.hpp"

#include <algorithm>
#include <utility>

namespace hopcast {
namespace {

// The ranks' blocks together last a replay some milliseconds, so the thread can sleep in between.
constexpr std::size_t kWordsInAll = std::size_t{1} << 17U;
constexpr std::size_t kLeastWords = 256;
constexpr std::chrono::microseconds kRest{200};

}  // namespace

CallsAhead::CallsAhead(Cursor cursor, std::size_t block_words)
    : nodes_(cursor.trace().nodes().data()),
      calls_read_(cursor.calls_read()),
      wanted_(cursor.wanted()),
      block_words_(block_words),
      cursor_(std::move(cursor)) {
  for (Block* block : {&in_hand_, &spare_})
    block->words.resize(block_words + kFieldCount + kWordsAhead);
}

bool CallsAhead::fill() {
  Spare expected = Spare::empty;
  if (spare_is_.load() != expected || !spare_is_.compare_exchange_strong(expected, Spare::filling))
    return false;
  // Not from nodes_ and wanted_, whose cache line the replay writes at every call.
  const std::vector<Node>& nodes = cursor_.trace().nodes();
  const FieldSet wanted = cursor_.wanted();
  std::int64_t* const first = spare_.words.data();
  std::int64_t* const end = first + block_words_;
  std::int64_t* word = first;
  try {
    for (Call call; word < end && cursor_.next(call);) {
      __builtin_prefetch(word + kWordsAhead, 1);
      *word++ = cursor_.node();
      for (FieldSet fields = nodes[cursor_.node()].computed & wanted; fields != 0;
           fields &= fields - 1)
        *word++ = call.values[std::countr_zero(fields)];
    }
  } catch (...) {
    spare_.error = std::current_exception();
  }
  spare_.size = word - first;
  spare_.is_last = word < end;
  spare_is_ = Spare::full;
  return true;
}

bool CallsAhead::take_block() {
  while (!in_hand_.is_last) {
    while (spare_is_ != Spare::full) {
      if (!fill()) std::this_thread::yield();
    }
    std::swap(in_hand_, spare_);
    if (!in_hand_.is_last) spare_is_.store(Spare::empty, std::memory_order_release);
    word_ = in_hand_.words.data();
    end_ = word_ + in_hand_.size;
    if (word_ != end_) return true;
  }
  if (in_hand_.error) std::rethrow_exception(in_hand_.error);
  return false;
}

ReadAhead::ReadAhead(std::size_t ranks)
    : block_words_(std::max(kWordsInAll / ranks, kLeastWords)) {}

void ReadAhead::start() {
  if (ranks_.empty()) return;
  try {
    thread_ = std::jthread([this](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        bool busy = false;
        for (CallsAhead& rank : ranks_) busy |= rank.fill();
        if (!busy) std::this_thread::sleep_for(kRest);
      }
    });
  } catch (const std::system_error&) {
    return;  // the user may start no more threads
  }
}

}  // namespace hopcast
