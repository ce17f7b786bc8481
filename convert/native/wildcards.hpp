#pragma once

#include "convert/native/assembler.hpp"
#include "hopcast/native/trace.hpp"

namespace hopcast {

// Finds senders for receives whose format did not keep one. Of the messages to a rank that no other
// receive accounts for, the nth to be sent goes to the nth such receive to complete. In the real
// run, too, n messages had been sent by then, so the result cannot deadlock.
//
// `starts` has each rank's start on a common clock. The calls in and out use each rank's own
// communicator numbers.
std::vector<std::vector<Call>> guess_senders(const Trace& trace, const Assembler& assembler,
                                             ValueSpan starts,
                                             std::vector<std::vector<Call>> unresolved);

}  // namespace hopcast
