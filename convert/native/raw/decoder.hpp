// Turns a thread's items into one record for each call.
#pragma once

#include <deque>

#include "convert/native/raw/files.hpp"
#include "convert/native/record.hpp"

namespace hopcast {

Recorder read_process(RawStream& stream);

class RawDecoder final : public RecordReader {
 public:
  RawDecoder(RawStream stream, const Recorder& process)
      : stream_(std::move(stream)), process_(&process) {}

  // A call that was cut short is dropped.
  Record* next() override;

  [[noreturn]] void damaged(const std::string& cause) const override { stream_.damaged(cause); }

 private:
  std::int64_t bounded(std::int64_t limit, const char* what);
  void read_item(RawItem item, Record& record);
  void read_site();
  void read_list(Values& list);
  void read_completion(Completion& completion);
  void read_joined(Record::Joined& joined);
  void read_end(Record& record);

  RawStream stream_;
  const Recorder* process_;
  std::deque<RecordedSite> sites_;
  Record record_;
  std::int64_t ticks_ = 0;
};

}  // namespace hopcast
