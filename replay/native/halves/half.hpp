// One side's ranks and switches, run a window of time at a step.
//
// Nothing reaches another switch within a window, so the two halves can run it in any order, or at
// once, and give what the whole would.
#pragma once

#include <atomic>

#include "replay/native/mpi.hpp"
#include "replay/native/packet_network.hpp"

namespace hopcast {

class alignas(128) Half {
 public:
  Half(const std::vector<Job>& jobs, const Machine& machine, const Partition& sides, Side side,
       std::span<Mpi::Process> ranks, std::function<void()> still_busy)
      : header_(machine.header),
        border_(sides, side),
        network_(machine, {.border = &border_}),
        mpi_(jobs, machine, network_, ranks, {.border = &border_}, std::move(still_busy)) {}

  // May be asked by the other's thread. A half may step unless it is ahead of the other.
  [[nodiscard]] std::uint64_t steps() const {
    return notice_.steps.load(std::memory_order_acquire);
  }

  // False, for both alike, if nothing is left to happen.
  bool step(const Half& other) {
    const std::size_t last = steps_ % 2;
    const std::size_t next = 1 - last;
    const std::uint64_t window = std::min(next_window_, other.notice_.next_window[last]);
    if (window == kNoWindow) return false;
    mail_[next].clear();
    border_.write_to(mail_[next]);
    if (steps_ == 0) mpi_.start();
    if (other.notice_.has_mail[last]) read(other.mail_[last]);
    if (steps_ > 0) network_.run_window(window, mpi_);
    next_window_ = mail_[next].has_events() ? window + 1 : network_.next_window();
    notice_.next_window[next] = next_window_;
    notice_.has_mail[next] = !mail_[next].empty();
    notice_.steps.store(++steps_, std::memory_order_release);
    return true;
  }

  [[nodiscard]] std::int64_t delivered() const { return network_.delivered(); }
  [[nodiscard]] const Mpi& mpi() const { return mpi_; }

 private:
  void read(const Mail& mail) {
    __builtin_prefetch(mail.packets.data());
    __builtin_prefetch(mail.credits.data());
    __builtin_prefetch(mail.spent_names.data());
    for (const auto& [message, name, bytes] : mail.parcels)
      border_.expect(name, mpi_.adopt(message), bytes + header_);
    network_.read(mail);
    for (const Handle name : mail.spent_names) border_.reuse(name);
  }

  // Odd and even steps have a copy each, since the other half may still be reading the last one's.
  struct alignas(128) Notice {
    std::atomic<std::uint64_t> steps = 0;
    std::array<std::uint64_t, 2> next_window{};
    std::array<bool, 2> has_mail{};
  };

  Notice notice_;
  std::array<Mail, 2> mail_;
  std::uint64_t steps_ = 0;  // these two are copies, as the other's polling takes the notice away
  std::uint64_t next_window_ = 0;
  std::int64_t header_;
  Border border_;
  PacketNetwork network_;
  Mpi mpi_;
};

}  // namespace hopcast
