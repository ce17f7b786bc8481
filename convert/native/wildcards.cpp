#include "convert/native/wildcards.hpp"

#include <algorithm>
#include <list>

#include "convert/native/requests.hpp"
#include "hopcast/native/cursor.hpp"

namespace hopcast {
namespace {

struct Sent {
  std::int64_t time;
  std::array<std::int64_t, 3> channel;  // communicator, source, tag
  std::int64_t bytes;
};

constexpr std::array kChannelFields{Field::communicator, Field::source, Field::receive_tag};

std::list<Sent> unclaimed(const Trace& trace, Rank rank, std::vector<Sent> sent) {
  std::map<std::array<std::int64_t, 3>, std::int64_t> claims;
  Cursor cursor(trace, rank, {}, kAllFields & ~kTimeFields);
  for (Call call; cursor.next(call);) {
    if (call.receives())
      ++claims[{call[Field::communicator], call[Field::source], call[Field::receive_tag]}];
  }
  std::ranges::stable_sort(sent, {}, &Sent::time);
  std::list<Sent> left;
  for (const Sent& message : sent) {
    if (claims[message.channel]-- <= 0) left.push_back(message);
  }
  return left;
}

void assign(Call& call, std::list<Sent>& left, const Values& communicators) {
  Call wanted = call;
  if (call[Field::communicator] >= 0)
    wanted[Field::communicator] = communicators.at(call[Field::communicator]);
  const auto found = std::ranges::find_if(left, [&](const Sent& message) {
    return std::ranges::equal(kChannelFields, message.channel,
                              [&](Field field, std::int64_t value) {
                                return wanted[field] == kAny || wanted[field] == value;
                              });
  });
  const auto own = found == left.end() ? communicators.end()
                                       : std::ranges::find(communicators, found->channel[0]);
  if (own == communicators.end()) {
    call[Field::source] = -1;
    return;
  }
  call[Field::communicator] = own - communicators.begin();
  call[Field::source] = found->channel[1];
  call[Field::receive_tag] = found->channel[2];
  call[Field::receive_bytes] = found->bytes;
  left.erase(found);
}

}  // namespace

std::vector<std::vector<Call>> guess_senders(const Trace& trace, const Assembler& assembler,
                                             ValueSpan starts,
                                             std::vector<std::vector<Call>> unresolved) {
  std::vector<std::vector<Sent>> sent_to(trace.ranks());
  for (Rank rank = 0; rank < trace.ranks(); ++rank) {
    Cursor cursor(trace, rank);
    std::int64_t time = starts[rank];
    for (Call call; cursor.next(call); time += call[Field::duration]) {
      time += call[Field::gap];
      const Rank peer = trace.peer(call, Field::destination);
      if (peer < 0 || unresolved[peer].empty()) continue;
      sent_to[peer].push_back(
          {time,
           {call[Field::communicator], trace.own_index(call, rank), call[Field::tag]},
           call[Field::bytes]});
    }
  }
  for (Rank rank = 0; rank < trace.ranks(); ++rank) {
    if (unresolved[rank].empty()) continue;
    std::list<Sent> left = unclaimed(trace, rank, std::move(sent_to[rank]));
    for (Call& call : unresolved[rank]) assign(call, left, assembler.communicators_of(rank));
  }
  return unresolved;
}

}  // namespace hopcast
