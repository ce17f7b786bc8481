// Lowered traces as DUMPI, for stock SST/macro.
#pragma once

#include <optional>

#include "hopcast/native/dumpi_writer.hpp"
#include "replay/native/lowering/lowering.hpp"

namespace hopcast {

class DumpiSink final : public LoweredSink {
 public:
  // SST/macro adds a barrier for MPI_Finalize, which a measurement of the run is better without.
  DumpiSink(std::string prefix, Rank ranks, bool finalizes)
      : prefix_(std::move(prefix)), finalizes_(finalizes) {
    dumpi::write_meta(prefix_, ranks);
  }

  void begin(Rank rank) override {
    file_.emplace(prefix_, rank).record(kInit, 0, 0);
    free_requests_.clear();
    next_request_ = dumpi::kFirstRequest;
  }

  std::int64_t post(std::int64_t computed, const Operation& operation) override {
    if (free_requests_.empty()) free_requests_.push_back(next_request_++);
    const std::int64_t request = free_requests_.back();
    free_requests_.pop_back();
    const dumpi::Amount amount(operation.sends ? operation.bytes : INT32_MAX);
    file_->record(
        operation.sends ? kIsend : kIrecv, computed, computed,
        {amount.count, amount.type, operation.peer, operation.tag, dumpi::kWorld, request});
    return request;
  }

  void wait(std::int64_t computed, const Values& posted) override {
    file_->record(kWaitall, computed, computed, {posted.size(), posted});
    free_requests_.insert(free_requests_.end(), posted.begin(), posted.end());
  }

  bool probe(std::int64_t computed, Rank peer, std::int32_t tag) override {
    file_->record(dumpi::label("Probe"), computed, computed, {peer, tag, dumpi::kWorld});
    return true;
  }

  void end(std::int64_t computed) override {
    file_->record(dumpi::label(finalizes_ ? "Finalize" : "Wtime"), computed, computed);
    file_->finish();
  }

 private:
  static constexpr auto kInit = dumpi::label("Init");
  static constexpr auto kIsend = dumpi::label("Isend");
  static constexpr auto kIrecv = dumpi::label("Irecv");
  static constexpr auto kWaitall = dumpi::label("Waitall");

  std::string prefix_;
  bool finalizes_;
  std::optional<dumpi::Writer> file_;
  Values free_requests_;
  std::int64_t next_request_ = 0;
};

}  // namespace hopcast
