// The one way to read a trace: unfolds a rank's program into its calls.
#pragma once

#include <limits>
#include <vector>

#include "hopcast/native/trace.hpp"

namespace hopcast {

enum class Phase : std::uint8_t { all, startup, loop, shutdown, marked };

// A part of the run. The steps [first_step, end_step) apply to the loop phase; a marked
// phase runs from each MPI_Pcontrol(mark) to the next mark.
struct Slice {
  Phase phase = Phase::all;
  std::int64_t first_step = 0;
  std::int64_t end_step = std::numeric_limits<std::int64_t>::max();
  std::int64_t mark = 0;
};

// MPI_Pcontrol's lower levels switch recording off and on.
inline constexpr std::int64_t kFirstMark = 2;

enum class Loops : std::uint8_t {
  unfold,
  report,    // also yields each loop, with its trip count, before its body
  collapse,  // runs a body once, with a weight, where the wanted fields repeat
};

class Cursor {
 public:
  // Only the wanted fields of each call are meaningful.
  Cursor(const Trace& trace, Rank rank, const Slice& slice = {}, FieldSet wanted = kAllFields,
         Loops loops = Loops::unfold);

  bool next(Call& call);

  [[nodiscard]] const Trace& trace() const { return *trace_; }
  [[nodiscard]] FieldSet wanted() const { return wanted_; }

  // These describe the call that next() gave last.
  [[nodiscard]] NodeId node() const { return last_node_; }
  [[nodiscard]] std::int64_t weight() const { return frames_.back().weight; }
  [[nodiscard]] std::int64_t calls_read() const { return calls_read_; }

 private:
  struct Frame {
    NodeId first;
    NodeId end;
    std::int64_t iteration;
    std::int64_t trips;
    std::int64_t earlier;  // iterations of this loop in its earlier executions
    std::int64_t weight;
  };

  [[nodiscard]] Position position() const;
  [[nodiscard]] const Program& program() const;
  std::int64_t enter_loop();
  void run_to(NodeId first, NodeId end);
  void run_steps(std::int64_t first, std::int64_t end);
  void skip();

  const Trace* trace_;
  std::vector<Frame> frames_;
  Values trip_totals_;
  std::int64_t calls_read_ = 0;
  Rank rank_;
  NodeId next_node_ = 0;
  NodeId last_node_ = -1;
  FieldSet wanted_;
  Loops loops_;
  std::int32_t wanted_mark_ = 0;
  std::int32_t mark_ = 0;
};

}  // namespace hopcast
