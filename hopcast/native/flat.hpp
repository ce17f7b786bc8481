// Between the program form and a flat table with one row a call, in both directions.
#pragma once

#include "hopcast/native/cursor.hpp"
#include "hopcast/native/expression_pool.hpp"

namespace hopcast {

// Rows in rank order, then program order. Peers are world ranks. Besides the fields, the columns
// are rank, node, site, action and execution.
Columns flatten(const Trace& trace, const Slice& slice, Loops loops);

// The inverse for one column of a whole flattened trace: for each node, an expression that gives
// `values`, where `member` names the rank within its program.
Values encode_column(const Trace& trace, ValueSpan ranks, ValueSpan nodes, ValueSpan values,
                     ExpressionId member, ExpressionPool& pool);

}  // namespace hopcast
