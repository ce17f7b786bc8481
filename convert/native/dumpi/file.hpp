// Parses one rank's DUMPI file, record by record, checking every length against the file.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "hopcast/native/columns.hpp"
#include "hopcast/native/dumpi_layouts.hpp"

namespace hopcast::dumpi {

struct Interval {
  std::int64_t start = 0;  // ns
  std::int64_t stop = 0;
};

struct Argument {
  std::int64_t value = 0;  // an integer, or an array's length
  const std::uint8_t* items = nullptr;

  [[nodiscard]] std::int64_t integer(std::int64_t i) const {
    return read<std::int32_t>(items + 4 * i);
  }
  [[nodiscard]] std::int64_t handle(std::int64_t i) const {
    return read<std::uint16_t>(items + 2 * i);
  }
  [[nodiscard]] Values integers() const;

  template <typename Integer>
  static Integer read(const std::uint8_t* bytes) {
    std::uint64_t value = 0;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < sizeof(Integer); ++i) value = value << 8U | bytes[i];
    return static_cast<Integer>(value);
  }
};

struct Status {
  static constexpr std::int64_t kBytes = 14;

  Status(const Argument& statuses, std::int64_t i)
      : bytes(Argument::read<std::int32_t>(statuses.items + kBytes * i)),
        source(Argument::read<std::int32_t>(statuses.items + kBytes * i + 4)),
        cancelled(statuses.items[kBytes * i + 8] != 0),
        tag(Argument::read<std::int32_t>(statuses.items + kBytes * i + 10)) {}

  std::int64_t bytes;
  std::int64_t source;
  bool cancelled;
  std::int64_t tag;
};

struct Entry {
  std::uint64_t offset = 0;
  std::uint16_t label = 0;
  std::uint16_t thread = 0;
  std::uint8_t contents = 0;
  Interval processor;
  Interval wall;
  std::array<Argument, 12> arguments;
  std::int64_t communicator = -1;  // the first that it uses

  [[nodiscard]] std::int64_t operator[](std::size_t i) const { return arguments[i].value; }
};

class File {
 public:
  explicit File(std::string path);

  bool next(Entry& entry);

  [[nodiscard]] const std::string& host() const { return host_; }
  [[nodiscard]] const Values& first_type_sizes() const { return type_sizes_; }
  [[noreturn]] void damaged(const std::string& cause) const;

 private:
  struct Unmap {
    std::size_t length;
    void operator()(const std::uint8_t* data) const;
  };

  // Apart from take(), so that take() is small enough to inline.
  [[noreturn, gnu::noinline]] void cut_short() const {
    damaged("it ends in the middle of a record");
  }
  const std::uint8_t* take(std::uint64_t bytes) {
    if (bytes > size_ - position_) cut_short();
    return data_.get() + std::exchange(position_, position_ + bytes);
  }
  template <typename Integer>
  Integer read() {
    return Argument::read<Integer>(take(sizeof(Integer)));
  }
  void seek(std::uint64_t offset);
  Interval read_interval(std::int64_t& base, std::int64_t& latest);
  Argument read_array(std::int64_t item_bytes, int depth);
  void read_arguments(Entry& entry);

  std::string path_;
  std::unique_ptr<const std::uint8_t, Unmap> data_;
  std::uint64_t size_ = 0;
  std::uint64_t position_ = 0;
  std::uint64_t released_ = 0;
  std::string host_;
  Values type_sizes_;
  std::array<std::int64_t, 2> base_seconds_{};  // processor, then wall
  std::array<std::int64_t, 2> latest_seconds_{};
};

}  // namespace hopcast::dumpi
