// Writes one rank's file in DUMPI 13's binary format, with wall times and no statuses.
#pragma once

#include <array>
#include <cstdint>
#include <fstream>
#include <string>

#include "hopcast/native/error.hpp"

namespace hopcast {

class DumpiFile {
 public:
  enum Function : std::uint16_t {
    kIsend = 8,
    kIrecv = 12,
    kWaitall = 18,
    kProbe = 23,
    kWtime = 122,
    kInit = 124,
    kFinalize = 125
  };
  static constexpr std::uint16_t kByte = 5;
  static constexpr std::uint16_t kWorld = 2;
  static constexpr std::int32_t kFirstRequest = 2;

  explicit DumpiFile(const std::string& path) : path_(path), file_(path, std::ios::binary) {
    put(kMagic);
    put<std::uint64_t>(0);  // what is added to the seconds of both clocks
  }

  // The call's arguments follow with put().
  void call(Function function, std::int64_t nanoseconds) {
    constexpr std::uint8_t kHasThreadAndWallTime = 0x48;
    constexpr std::int64_t kSecond = 1000000000;
    if (nanoseconds / kSecond > UINT16_MAX) {
      refuse("DUMPI cannot hold more than 18 hours of computation; replay fewer --steps");
    }
    if (buffer_.size() > kBufferBytes) flush();
    ++counts_[function];
    ++counts_.back();
    put<std::uint16_t>(function);
    put(kHasThreadAndWallTime);
    put<std::uint16_t>(0);
    for (int start_and_stop = 0; start_and_stop < 2; ++start_and_stop) {
      put(static_cast<std::uint16_t>(nanoseconds / kSecond));
      put(static_cast<std::uint32_t>(nanoseconds % kSecond));
    }
  }

  template <typename Integer>
  void put(Integer value) {
    for (int shift = 8 * sizeof value - 8; shift >= 0; shift -= 8) {
      buffer_.push_back(static_cast<char>(static_cast<std::uint64_t>(value) >> shift));
    }
  }

  void finish() {
    constexpr std::uint16_t kEndOfStream = 293;
    constexpr std::uint64_t kFooterMagic = 0xf007fee7;
    constexpr std::uint64_t kBodyOffset = sizeof kMagic;
    put(kEndOfStream);
    const std::uint64_t header = offset();
    buffer_.append({13, 0, 0});
    buffer_.append(8 + 2 + 2 + 4 + 4, 0);  // no start time, host, user or mesh
    const std::uint64_t footer = offset();
    put(kFooterMagic);
    for (const std::uint32_t count : counts_) put(count);
    buffer_.append(sizeof counts_, 0);  // no calls ignored
    const std::uint64_t empty_table = offset();
    put<std::uint32_t>(0);
    // Type sizes, function addresses and counter names are all empty.
    for (const std::uint64_t entry : {kMagic, empty_table, empty_table, empty_table, header,
                                      kBodyOffset, footer, empty_table}) {
      put(entry);
    }
    flush();
  }

 private:
  static constexpr std::uint64_t kMagic = 0xffaadd44554d5049;
  static constexpr std::size_t kBufferBytes = 1 << 20;

  [[nodiscard]] std::uint64_t offset() const { return written_ + buffer_.size(); }

  void flush() {
    if (!file_.write(buffer_.data(), std::ssize(buffer_)).flush()) {
      refuse("cannot write ", path_, "; is the disk full?");
    }
    written_ += buffer_.size();
    buffer_.clear();
  }

  std::string path_;
  std::ofstream file_;
  std::string buffer_;
  std::uint64_t written_ = 0;
  std::array<std::uint32_t, 291> counts_{};  // of each function, then of all
};

}  // namespace hopcast
