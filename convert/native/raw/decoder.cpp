#include "convert/native/raw/decoder.hpp"

#include <algorithm>

#include "hopcast/native/error.hpp"

namespace hopcast {
namespace {

constexpr std::int64_t kMaxTicks = std::int64_t{1} << 54;

}  // namespace

Recorder read_process(RawStream& stream) {
  if (stream.byte() != RAW_PROCESS) stream.damaged("they do not start with a description");
  Recorder process;
  const std::uint64_t ranks = stream.number();
  const std::uint64_t rate = stream.number();
  constexpr std::uint64_t kTicksInASecond = 1U << 30U;
  if (ranks == 0 || ranks > kMaxRanks || rate < kTicksInASecond / 16) {
    stream.damaged("the rank count or the clock rate is impossible");
  }
  process.ranks = static_cast<Rank>(ranks);
  process.ns_per_tick = static_cast<double>(kTicksInASecond) / static_cast<double>(rate);
  process.gap_cost = static_cast<std::int64_t>(stream.number() % kMaxTicks);
  process.by_processor_time = stream.number() != 0;
  process.started = static_cast<std::int64_t>(stream.number() % (std::uint64_t{1} << 62U));
  process.world = stream.handle();
  process.self = stream.handle();
  process.host = stream.text();
  process.executable = stream.text();
  process.library = stream.text();
  if (stream.exhausted()) stream.damaged("they end within the description");
  return process;
}

std::int64_t RawDecoder::bounded(std::int64_t limit, const char* what) {
  const std::uint64_t value = stream_.number();
  if (value > static_cast<std::uint64_t>(limit))
    stream_.damaged(concatenate(what, " is too large"));
  return static_cast<std::int64_t>(value);
}

void RawDecoder::read_site() {
  RecordedSite site{};
  site.site.function = stream_.text();
  const auto* const action = std::ranges::find(kActionNames, stream_.text());
  site.style = style_named(stream_.text());
  site.site.module = stream_.text();
  if (site.site.module.empty()) site.site.module = process_->executable;
  site.site.offset = stream_.number();
  if (stream_.exhausted()) return;
  if (action == kActionNames.end() || *action == "loop") stream_.damaged("an unknown action");
  site.action = static_cast<Action>(action - kActionNames.begin());
  sites_.push_back(std::move(site));
}

void RawDecoder::read_list(Values& list) {
  while (const std::int64_t peer = bounded(kMaxRanks, "a peer")) {
    list.push_back(peer - RAW_FIRST_PEER);
    list.push_back(bounded(kMaxBytes - 1, "a size"));
  }
}

// For a send, the status is whatever its memory held.
void RawDecoder::read_completion(Completion& completion) {
  completion.name = {stream_.handle(), stream_.handle()};
  const std::int64_t peer = bounded(UINT32_MAX, "a peer");
  completion.cancelled = peer == RAW_CANCELLED;
  completion.source = std::max<std::int64_t>(peer - RAW_FIRST_PEER, -1);
  completion.tag = std::max<std::int64_t>(bounded(UINT32_MAX, "a tag") - RAW_FIRST_PEER, 0);
  completion.bytes = static_cast<std::int64_t>(stream_.number() % kMaxBytes);
}

void RawDecoder::read_joined(Record::Joined& joined) {
  joined.handle = stream_.handle();
  joined.kinship = static_cast<RawKinship>(bounded(RAW_BY_MEMBERS, "a kinship"));
  joined.membership.colour = stream_.number();
  const std::int64_t size = joined.membership.size = bounded(process_->ranks, "a communicator");
  joined.membership.index = bounded(std::max<std::int64_t>(size - 1, 0), "a rank");
  joined.membership.second_group = bounded(std::max<std::int64_t>(size - 1, 0), "a group");
  if (size == 0) joined.kinship = RAW_NOT_A_MEMBER;
}

void RawDecoder::read_end(Record& record) {
  const std::uint64_t site = stream_.number();
  const std::int64_t elapsed = bounded(kMaxTicks - ticks_, "a time");
  const std::int64_t inside = std::min(elapsed, bounded(kMaxTicks, "a time"));
  if (stream_.exhausted()) return;
  if (site >= sites_.size()) stream_.damaged("an unknown call site");
  if (!record.has(RAW_COMPUTED)) {
    record.computed = std::max<std::int64_t>(elapsed - inside - process_->gap_cost, 0);
    record.worked = inside;
  }
  const auto ns = [this](std::int64_t ticks) {
    return static_cast<std::int64_t>(static_cast<double>(ticks) * process_->ns_per_tick);
  };
  ticks_ += elapsed;
  record.site = &sites_[site];
  record.action = record.site->action;
  record.start = ns(ticks_ - inside);
  record.end = ns(ticks_);
  record.computed = ns(record.computed);
  record.worked = ns(record.worked);
  record.dropped_between_polls = ns(record.dropped_between_polls);
  record.kept_between_polls = ns(record.kept_between_polls);
}

void RawDecoder::read_item(RawItem item, Record& record) {
  const auto read_transfer = [&](Record::Transfer& transfer) {
    record.communicator = stream_.handle();
    transfer.peer = bounded(UINT32_MAX, "a peer");
    transfer.tag = bounded(kMaxBytes - 1, "a tag");
    transfer.bytes = bounded(kMaxBytes - 1, "a size");
  };
  switch (item) {
    case RAW_END:
      return read_end(record);
    case RAW_COMPUTED:
      record.computed = bounded(kMaxTicks, "a time");
      record.worked = bounded(kMaxTicks, "a time");
      return;
    case RAW_SITE:
      return read_site();
    case RAW_SEND:
      return read_transfer(record.sent);
    case RAW_RECEIVE:
      return read_transfer(record.received);
    case RAW_COLLECTIVE:
      return read_transfer(record.collective);
    case RAW_OUTGOING:
      return read_list(record.outgoing);
    case RAW_INCOMING:
      return read_list(record.incoming);
    case RAW_REQUEST:
      record.request = {stream_.handle(), stream_.handle()};
      return;
    case RAW_STARTED:
      return record.started.push_back(stream_.handle());
    case RAW_COMPLETED:
      return read_completion(record.completed.emplace_back());
    case RAW_JOINED:
      return read_joined(record.joined);
    case RAW_MESSAGE:
    case RAW_AMONG:
    case RAW_DUPLICATED:
    case RAW_FOREIGN:
      record.handle = stream_.handle();
      return;
    case RAW_TAG:
      record.tag = bounded(UINT32_MAX, "a level");
      return;
    case RAW_POLLED:
      record.dropped_between_polls = bounded(kMaxTicks, "a time");
      record.kept_between_polls = bounded(kMaxTicks, "a time");
      return;
    case RAW_FINALIZED:
      return;
    case RAW_PROCESS:
      stream_.damaged("a second description of the process");
  }
}

Record* RawDecoder::next() {
  record_.clear();
  while (!record_.has(RAW_END)) {
    const std::uint8_t code = stream_.byte();
    if (stream_.exhausted()) return nullptr;
    if (code < RAW_END || code > RAW_POLLED) stream_.damaged("an unknown item");
    read_item(static_cast<RawItem>(code), record_);
    record_.add(static_cast<RawItem>(code));
  }
  return stream_.exhausted() ? nullptr : &record_;
}

}  // namespace hopcast
