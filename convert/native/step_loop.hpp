#pragma once

#include "hopcast/native/trace.hpp"

namespace hopcast {

// For each program, the node of the time-step loop; all -1 if the trace has none. That is the
// outermost loop with the most calls among those that every rank runs equally often, with no
// message crossing from one step to another.
// In a run that was `cut_short`, ranks may have got through different numbers of steps.
Values find_step_loops(const Trace& trace, bool cut_short);

}  // namespace hopcast
