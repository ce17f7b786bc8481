// Drives any reader through folding and assembly, a batch of ranks at a time.
#pragma once

#include "convert/native/assembler.hpp"
#include "hopcast/native/communicator.hpp"

namespace hopcast {

class Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  [[nodiscard]] virtual Rank ranks() const = 0;

  // Called once for each rank, from several threads at a time.
  virtual FoldedRank read(Rank rank) = 0;
};

class Converter {
 public:
  explicit Converter(Source& source) : source_(source) {}

  [[nodiscard]] bool done() const { return next_rank_ == source_.ranks(); }

  // Reads some more ranks and returns their "gaps" and "durations", for the caller to store.
  Columns advance();

  [[nodiscard]] const Assembler& assembler() const { return assembler_; }

 private:
  Source& source_;
  Assembler assembler_;
  Rank next_rank_ = 0;
};

}  // namespace hopcast
