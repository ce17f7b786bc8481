// The halves run in stints. Two threads must meet after every window, which does not pay where the
// windows hold few events or other programs want the cores. So a stint on two threads that gains
// little is followed by some in which one thread runs both halves in turn.
#include "replay/native/halves/in_halves.hpp"

#include <ctime>
#include <future>
#include <thread>

#include "replay/native/halves/half.hpp"

namespace hopcast {
namespace {

using std::chrono::nanoseconds;

constexpr nanoseconds kStint = std::chrono::milliseconds(20);
constexpr double kLeastGain = 1.4;  // passing data between cores takes about this much back
constexpr int kMostStintsAlone = 32;
constexpr int kSpinsBeforeYielding = 1024;
constexpr std::uint64_t kUndecided = UINT64_MAX;

nanoseconds time_by(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return std::chrono::seconds(now.tv_sec) + nanoseconds(now.tv_nsec);
}

// Leaves the core to its other hardware thread for a moment.
void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

// Coarse, and so quick enough to read after every window.
class Deadline {
 public:
  [[nodiscard]] bool has_passed() const { return time_by(CLOCK_MONOTONIC_COARSE) >= end_; }

 private:
  nanoseconds end_ = time_by(CLOCK_MONOTONIC_COARSE) + kStint;
};

// Ends one thread's stint because the other has thrown.
struct Abandoned {};

class Lockstep {
 public:
  Lockstep(const std::vector<Job>& jobs, const Machine& machine, const Partition& sides,
           std::span<Mpi::Process> ranks, const std::function<void()>& still_busy)
      : first_(jobs, machine, sides, 0, ranks, [this] { check_in(); }),
        second_(jobs, machine, sides, 1, ranks, [this] { check_in(); }),
        still_busy_(still_busy) {}

  Values run(const Heartbeat& heartbeat) {
    int alone = 0;
    int after_next_loss = 1;
    while (!over_) {
      if (alone > 0) {
        --alone;
        run_in_turn();
      } else if (run_at_once() >= kLeastGain) {
        after_next_loss = 1;
      } else {
        alone = std::exchange(after_next_loss, std::min(2 * after_next_loss, kMostStintsAlone));
      }
      heartbeat(first_.delivered() + second_.delivered());
    }
    return first_.mpi().ends(&second_.mpi());
  }

 private:
  void run_in_turn() {
    for (const Deadline end; !over_ && !end.has_passed();)
      over_ = !first_.step(second_) || !second_.step(first_);
  }

  // Gives the two threads' time at work, over the time that has passed.
  double run_at_once() {
    const nanoseconds start = time_by(CLOCK_MONOTONIC);
    last_step_ = kUndecided;
    std::future<nanoseconds> helper;
    try {
      helper = std::async(std::launch::async, [this] { return work(second_, first_); });
    } catch (const std::system_error&) {  // the user may start no more threads
      return 0;
    }
    nanoseconds worked = work(first_, second_);
    worked += helper.get();
    const std::chrono::duration<double> passed = time_by(CLOCK_MONOTONIC) - start;
    return worked / passed;
  }

  // One thread's stint. Gives the processor time that it did not spend in waiting.
  nanoseconds work(Half& own, const Half& other) {
    const bool leads = &own == &first_;
    const Deadline end;
    nanoseconds idle = time_by(CLOCK_THREAD_CPUTIME_ID);
    try {
      for (std::uint64_t step = own.steps();; ++step) {
        idle += wait_for(other, step);
        if (step == last_step_) break;
        if (leads && end.has_passed()) last_step_ = step + 1;
        if (own.step(other)) continue;
        if (leads) over_ = true;
        break;
      }
    } catch (const Abandoned&) {
      return {};
    } catch (...) {
      abandoned_ = true;
      throw;
    }
    return time_by(CLOCK_THREAD_CPUTIME_ID) - idle;
  }

  // Gives the time that it took.
  nanoseconds wait_for(const Half& other, std::uint64_t steps) {
    if (other.steps() >= steps) return {};
    const nanoseconds start = time_by(CLOCK_MONOTONIC);
    for (int spins = 0; spins < kSpinsBeforeYielding && other.steps() < steps; ++spins) relax();
    while (other.steps() < steps) {
      const Deadline end;
      while (other.steps() < steps && !end.has_passed()) std::this_thread::yield();
      if (other.steps() < steps) check_in();
    }
    return time_by(CLOCK_MONOTONIC) - start;
  }

  void check_in() const {
    if (abandoned_) throw Abandoned();
    if (std::this_thread::get_id() == caller_) still_busy_();
  }

  Half first_;
  Half second_;
  const std::function<void()>& still_busy_;
  std::thread::id caller_ = std::this_thread::get_id();
  std::atomic<std::uint64_t> last_step_ = kUndecided;  // of the stint
  std::atomic<bool> abandoned_ = false;
  bool over_ = false;
};

}  // namespace

Values replay_in_halves(const std::vector<Job>& jobs, const Machine& machine,
                        const Partition& sides, const Heartbeat& heartbeat,
                        const std::function<void()>& still_busy) {
  Mpi::Processes ranks = Mpi::launch(jobs);
  return Lockstep(jobs, machine, sides, ranks, still_busy).run(heartbeat);
}

}  // namespace hopcast
