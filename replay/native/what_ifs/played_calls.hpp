// A rank's calls as a replay runs them: those of the trace, changed by any what-ifs.
#pragma once

#include "replay/native/playback.hpp"
#include "replay/native/read_ahead.hpp"

namespace hopcast {

class PlayedCalls {
 public:
  PlayedCalls(const Trace& trace, const Playback& playback, Rank rank);
  PlayedCalls(PlayedCalls&&) noexcept;
  ~PlayedCalls();

  // Before the first call. Calls that a what-if changes, or a marked phase picks, are not read
  // ahead.
  void read_by(ReadAhead& reader, const Playback& playback) {
    if (!changes_ && playback.slice.phase != Phase::marked)
      ahead_ = &reader.add(std::move(cursor_));
  }

  // A `wait_any` among no `requests` waits for its `request`.
  [[gnu::always_inline]] bool next(Call& call) {
    if (ahead_ != nullptr) return ahead_->next(call);
    return changes_ ? next_changed(call) : cursor_.next(call);
  }

  // These describe the call that next() gave last. An added wait has the site of the next call.
  [[nodiscard]] Duration delay(const Playback& playback, const Call& call) const {
    return changes_ ? changed_delay() : playback.delay(call);
  }
  [[nodiscard]] NodeId node() const {
    if (ahead_ != nullptr) return ahead_->node();
    return changes_ ? changed_node() : cursor_.node();
  }
  [[nodiscard]] std::int64_t calls_read() const {
    return ahead_ != nullptr ? ahead_->calls_read() : cursor_.calls_read();
  }
  [[nodiscard]] bool is_added() const;

 private:
  class Changes;

  bool next_changed(Call& call);
  [[nodiscard]] Duration changed_delay() const;
  [[nodiscard]] NodeId changed_node() const;

  std::unique_ptr<Changes> changes_;
  CallsAhead* ahead_ = nullptr;
  Cursor cursor_;
};

}  // namespace hopcast
