// How a trace crosses between native code and its Arrow tables: integer columns named
// "table.column".
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace hopcast {

using Values = std::vector<std::int64_t>;
using ValueSpan = std::span<const std::int64_t>;
using Columns = std::map<std::string, Values>;
using ColumnViews = std::map<std::string, ValueSpan>;

}  // namespace hopcast
