// The tracer's files as a source of ranks.
#pragma once

#include "convert/native/raw/decoder.hpp"
#include "convert/native/record_source.hpp"
#include "hopcast/native/error.hpp"

namespace hopcast {

class RawSource final : public RecordSource {
 public:
  explicit RawSource(const std::vector<std::string>& paths) : files_(paths) {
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
    if (std::ssize(present) > ranks) refuse_several_runs();
    set_ranks(ranks);
  }

 private:
  [[noreturn]] static void refuse_several_runs() {
    refuse("it holds several runs; capture one launch at a time");
  }

  Readers open(Rank rank, RankReport& report) override {
    std::vector<RawStream> streams = files_.threads(rank);
    report.stop = files_.stop_reason(rank);
    report.process = read_process(streams.at(0));
    if (report.process.ranks != ranks()) refuse_several_runs();
    if (report.process.world == report.process.self) {
      streams[0].damaged("MPI_COMM_WORLD and MPI_COMM_SELF have one handle");
    }
    Readers readers;
    for (RawStream& stream : streams) {
      readers.push_back(std::make_unique<RawDecoder>(std::move(stream), report.process));
    }
    return readers;
  }

  RawFiles files_;
};

}  // namespace hopcast
