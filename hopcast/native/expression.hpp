// The value of a field is an expression in the rank and in how often the node has run.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "hopcast/native/call.hpp"

namespace hopcast {

// Name and number of operands.
#define HOPCAST_OPERATORS(X) \
  X(constant, 0)             \
  X(rank, 0)                 \
  X(member, 0)               \
  X(execution, 0)            \
  X(recorded_gap, 0)         \
  X(recorded_duration, 0)    \
  X(lookup, 1)               \
  X(add, 2)                  \
  X(multiply, 2)             \
  X(divide, 2)               \
  X(modulo, 2)

#define HOPCAST_ARITY(name, arity) arity,

enum class Operator : std::uint8_t { HOPCAST_OPERATORS(HOPCAST_ENUMERATOR) };
inline constexpr std::array kOperatorNames{HOPCAST_OPERATORS(HOPCAST_NAME)};
inline constexpr std::array kOperatorArity{HOPCAST_OPERATORS(HOPCAST_ARITY)};

using ExpressionId = std::int32_t;

struct Expression {
  Operator op = Operator::constant;
  ExpressionId left = -1;
  ExpressionId right = -1;
  std::int64_t value = 0;

  bool operator==(const Expression&) const = default;
};

// Where in the run an expression is evaluated.
struct Position {
  std::int64_t rank = 0;
  std::int64_t member = 0;     // the rank's place among those that share its program
  std::int64_t execution = 0;  // earlier executions of this node by this rank
  std::int64_t call = 0;       // index into the recorded times
};

}  // namespace hopcast
