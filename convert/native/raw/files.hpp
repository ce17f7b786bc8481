// Finds each thread's stream of items in the tracer's files.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "hopcast/native/communicator.hpp"
#include "hopcast/native/raw_format.h"

namespace hopcast {

class RawFile;

// Reads one thread's blocks in order. Past the end it gives zeros, and says so.
class RawStream {
 public:
  struct Piece {
    const RawFile* file;
    std::uint64_t offset;
    std::uint32_t length;
  };

  RawStream(std::vector<Piece> pieces, Rank rank) : pieces_(std::move(pieces)), rank_(rank) {}

  std::uint8_t byte() { return next_ != end_ || refill() ? *next_++ : 0; }

  std::uint64_t number() {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const std::uint8_t bits = byte();
      value |= static_cast<std::uint64_t>(bits & 0x7fU) << shift;
      if (bits < 0x80) return value;
    }
    damaged("a number is too long");
  }

  std::uint64_t handle() {
    const std::uint8_t slot = byte();
    return slot < RAW_HANDLE_SLOTS ? handles_[slot] : new_handle();
  }

  std::string text();

  [[nodiscard]] bool exhausted() const { return exhausted_; }
  [[noreturn]] void damaged(const std::string& cause) const;

 private:
  bool refill();
  std::uint64_t new_handle();

  std::vector<Piece> pieces_;
  std::size_t next_piece_ = 0;
  std::vector<std::uint8_t> buffer_;
  const std::uint8_t* next_ = nullptr;
  const std::uint8_t* end_ = nullptr;
  std::array<std::uint64_t, RAW_HANDLE_SLOTS> handles_{};
  bool exhausted_ = false;
  Rank rank_;
};

class RawFiles {
 public:
  explicit RawFiles(const std::vector<std::string>& paths);
  RawFiles(const RawFiles&) = delete;
  RawFiles& operator=(const RawFiles&) = delete;
  ~RawFiles();

  [[nodiscard]] std::vector<Rank> ranks_present() const;
  [[nodiscard]] RawStop stop_reason(Rank rank) const { return ranks_.at(rank).stop; }

  // The first is the thread that called MPI_Init.
  [[nodiscard]] std::vector<RawStream> threads(Rank rank) const;

 private:
  struct Process {
    std::uint64_t identity = 0;
    RawStop stop = RAW_RUNNING;
    std::map<std::uint32_t, std::map<std::uint32_t, RawStream::Piece>> threads;
  };

  void index(const RawFile& file);

  std::vector<std::unique_ptr<RawFile>> files_;
  std::map<Rank, Process> ranks_;
};

}  // namespace hopcast
