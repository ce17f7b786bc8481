#include "convert/native/raw_source.hpp"

#include <algorithm>
#include <set>

#include "hopcast/native/error.hpp"

namespace hopcast {

RawSource::RawSource(const std::vector<std::string>& paths) : files_(paths) {
  const std::vector<Rank> present = files_.ranks_present();
  if (present.empty()) refuse("no rank got past MPI_Init, or none could write its records");
  const Rank ranks = read_process(files_.threads(present[0])[0]).ranks;
  Rank missing = 0;
  while (missing < std::ssize(present) && present[missing] == missing) ++missing;
  if (missing < ranks) {
    refuse("there are records of only ", present.size(), " of ", ranks, " ranks; rank ", missing,
           " is the first without. Every node must be able to load the tracer and write to this "
           "folder, and files in a scratch folder must be copied here");
  }
  if (std::ssize(present) > ranks) refuse("it holds several runs; capture one launch at a time");
  reports_.resize(ranks);
}

FoldedRank RawSource::read(Rank rank) {
  RankReport& report = reports_[rank];
  report.stop = files_.stop_reason(rank);
  FoldedRank folded = read_raw_rank(files_.threads(rank), rank, report);
  if (report.process.ranks != ranks())
    refuse("it holds several runs; capture one launch at a time");
  return folded;
}

// No rank leaves a meeting before rank 0 has entered it, nor rank 0 before any other has. That
// bounds what must be added to each host's clock; it is moved only if zero is out of bounds.
std::map<std::string, std::int64_t> RawSource::clock_offsets() const {
  const RankReport& reference = reports_[0];
  std::map<std::string, std::pair<std::int64_t, std::int64_t>> bounds;
  for (const RankReport& report : reports_) {
    auto& [low, high] = bounds.try_emplace(report.process.host, INT64_MIN, INT64_MAX).first->second;
    const std::int64_t lead = reference.process.started - report.process.started;
    if (report.paused || report.threads > 1 || reference.threads > 1) continue;
    for (std::size_t i = 0; i < std::min(report.meetings.size(), reference.meetings.size()); ++i) {
      low = std::max(low, lead + reference.meetings[i].start - report.meetings[i].end);
      high = std::min(high, lead + reference.meetings[i].end - report.meetings[i].start);
    }
  }
  std::map<std::string, std::int64_t> offsets;
  for (const auto& [host, bound] : bounds) {
    const bool agrees = host == reference.process.host || (bound.first <= 0 && bound.second >= 0);
    offsets[host] = agrees ? 0 : bound.first / 2 + bound.second / 2;
  }
  return offsets;
}

std::vector<std::string> RawSource::hosts() const {
  std::set<std::string> names;
  for (const RankReport& report : reports_) names.insert(report.process.host);
  return {names.begin(), names.end()};
}

Columns RawSource::facts() const {
  const std::vector<std::string> names = hosts();
  const auto offsets = clock_offsets();
  Columns facts;
  for (const RankReport& report : reports_) {
    const RawProcess& process = report.process;
    facts["host"].push_back(std::ranges::lower_bound(names, process.host) - names.begin());
    facts["start"].push_back(process.started + offsets.at(process.host));
    facts["end"].push_back(facts["start"].back() + report.end);
    facts["by_processor_time"].push_back(static_cast<std::int64_t>(process.by_processor_time));
    facts["gap_cost"].push_back(
        static_cast<std::int64_t>(static_cast<double>(process.gap_cost) * process.ns_per_tick));
    facts["stop"].push_back(report.stop);
    facts["finalized"].push_back(static_cast<std::int64_t>(report.finalized));
    facts["paused"].push_back(static_cast<std::int64_t>(report.paused));
    facts["threads"].push_back(report.threads);
    facts["computed"].push_back(report.computed);
    facts["computed_in_short_gaps"].push_back(report.computed_in_short_gaps);
  }
  return facts;
}

}  // namespace hopcast
