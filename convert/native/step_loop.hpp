#pragma once

#include "hopcast/native/trace.hpp"

namespace hopcast {

// For each program, the node of the time-step loop; all -1 if the trace has none. That is the
// outermost loop with the most calls among those that every rank runs equally often, with no
// message crossing from one step to another.
Values find_step_loops(const Trace& trace);

}  // namespace hopcast
