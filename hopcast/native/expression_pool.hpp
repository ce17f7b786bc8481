// Finds short expressions for observed values, and stores each expression and column once.
#pragma once

#include <unordered_map>

#include "hopcast/native/columns.hpp"
#include "hopcast/native/expression.hpp"
#include "hopcast/native/hash.hpp"

namespace hopcast {

// The length of the shortest prefix that gives `values` when repeated.
std::size_t shortest_period(ValueSpan values);

class ExpressionPool {
 public:
  ExpressionId constant(std::int64_t value) { return intern({.value = value}); }
  ExpressionId variable(Operator op) { return intern({.op = op}); }
  ExpressionId combine(Operator op, ExpressionId left, ExpressionId right);

  // column[index], as a constant or a progression where the column is one.
  ExpressionId lookup(ValueSpan column, ExpressionId index);

  // series[member][execution], where each member's series repeats as often as needed.
  ExpressionId series(std::span<const ValueSpan> series, ExpressionId member);

  // Adds the "expressions" and "values" tables.
  void write(Columns& columns) const;

 private:
  struct ExpressionHash {
    std::size_t operator()(const Expression& e) const {
      return hash_of(e.op, e.left, e.right, e.value);
    }
  };

  ExpressionId intern(const Expression& expression);
  std::int64_t store(ValueSpan column);

  std::vector<Expression> expressions_;
  std::unordered_map<Expression, ExpressionId, ExpressionHash> ids_;
  Values values_;
  std::unordered_map<std::size_t, std::size_t> stored_at_;
};

}  // namespace hopcast
