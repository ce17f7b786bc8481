// What a replay hands back to Python: columns named "table.column". Times are in picoseconds.
#pragma once

#include <functional>
#include <utility>

#include "hopcast/native/columns.hpp"
#include "hopcast/native/huge_pages.hpp"
#include "replay/native/time.hpp"

namespace hopcast {

// For records kept beside those of a Pool.
template <typename Record>
Record& growing_at(LargeVector<Record>& records, std::size_t handle) {
  if (handle >= records.size()) [[unlikely]]
    records.resize(handle + 256);
  return records[handle];
}

struct Figures {
  Columns exact;
  std::map<std::string, std::vector<double>> sums;  // of times, which could overflow an integer

  // `field` gives each row's value: an integer, a Duration or a double.
  template <typename Rows, typename Field>
  void add_column(const std::string& name, const Rows& rows, const Field& field) {
    using Value = std::decay_t<std::invoke_result_t<Field, decltype(*rows.begin())>>;
    const auto fill = [&](auto& column) {
      column.reserve(column.size() + rows.size());
      for (const auto& row : rows) {
        if constexpr (std::is_same_v<Value, Duration>) {
          column.push_back(std::invoke(field, row).count());
        } else {
          column.push_back(std::invoke(field, row));
        }
      }
    };
    if constexpr (std::is_floating_point_v<Value>) {
      fill(sums[name]);
    } else {
      fill(exact[name]);
    }
  }
};

}  // namespace hopcast
