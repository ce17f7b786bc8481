// A DUMPI trace as a source of ranks.
#pragma once

#include "convert/native/dumpi/survey.hpp"
#include "convert/native/record_source.hpp"

namespace hopcast {

class DumpiSource final : public RecordSource {
 public:
  // `clock` is "wall", "cpu", or empty to choose.
  DumpiSource(std::vector<std::string> paths, Functions functions, const std::string& clock);

  [[nodiscard]] std::int64_t assumed_communicators() const { return assumed_communicators_; }
  [[nodiscard]] bool has_times() const { return has_times_; }

 private:
  Readers open(Rank rank, RankReport& report) override;

  std::vector<std::string> paths_;
  Functions functions_;
  std::vector<dumpi::Survey> surveys_;
  std::int64_t assumed_communicators_ = 0;
  bool by_processor_time_ = false;
  bool has_times_ = false;
};

}  // namespace hopcast
