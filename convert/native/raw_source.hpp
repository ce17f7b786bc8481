// The tracer's files as a source of ranks.
#pragma once

#include "convert/native/converter.hpp"
#include "convert/native/raw_rank.hpp"

namespace hopcast {

class RawSource : public Source {
 public:
  explicit RawSource(const std::vector<std::string>& paths);

  [[nodiscard]] Rank ranks() const override { return static_cast<Rank>(reports_.size()); }
  FoldedRank read(Rank rank) override;

  // Once every rank is read: a column for each fact of RankReport, with "start" on one clock for
  // all hosts and "host" an index into hosts().
  [[nodiscard]] Columns facts() const;
  [[nodiscard]] std::vector<std::string> hosts() const;
  [[nodiscard]] const RawProcess& first_process() const { return reports_[0].process; }

 private:
  [[nodiscard]] std::map<std::string, std::int64_t> clock_offsets() const;

  RawFiles files_;
  std::vector<RankReport> reports_;
};

}  // namespace hopcast
