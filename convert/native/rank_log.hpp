// One rank's finished calls, and their folding into a program.
#pragma once

#include <compare>
#include <map>
#include <string>

#include "convert/native/fold.hpp"
#include "convert/native/interner.hpp"
#include "hopcast/native/call.hpp"
#include "hopcast/native/hash.hpp"

namespace hopcast {

struct Site {
  std::string function;
  std::string module;
  std::uint64_t offset = 0;
  std::string caller;  // if the format names it

  auto operator<=>(const Site&) const = default;
};

// How a rank came by a communicator. Ranks that tell the same story share it.
struct Membership {
  static constexpr std::int64_t kNoParent = -1;

  std::int64_t parent = kNoParent;  // one of the rank's earlier communicators
  std::int64_t ordinal = 0;         // among the calls that could have made it
  std::uint64_t colour = 0;
  std::int64_t index = 0;
  std::int64_t size = 0;
  std::int64_t second_group = 0;
};

// A rank's program, with sites, lists and communicators still numbered as the rank met them.
struct FoldedRank {
  struct Step {
    Action action;
    std::int32_t site;
    std::int64_t body;  // nodes inside a loop
    // A loop's trip counts, or indices into `calls`; repeated as often as the node runs.
    Values cycle;
  };

  std::vector<Step> nodes;
  std::vector<Call> calls;
  std::vector<Values> lists;
  std::vector<Site> sites;
  std::vector<Membership> communicators;  // the first is the world
  std::map<std::string, std::int64_t> unmodelled;
  Values gaps;
  Values durations;
};

class RankLog {
 public:
  RankLog() { lists_({}); }

  // `quiet` says that no request is open. The result names the call for revise().
  std::size_t append(Call call, bool quiet);

  template <typename Change>
  void revise(std::size_t position, const Change& change) {
    Call call = calls_[sequence_[position]];
    change(call);
    sequence_[position] = calls_(call);
  }

  std::int64_t list(const Values& values) { return lists_(values); }

  // Leaves sites, communicators and unmodelled calls for the caller to fill in.
  FoldedRank fold() &&;

 private:
  struct CallHash {
    std::size_t operator()(const Call& call) const;
  };

  Interner<Call, CallHash> calls_;
  Interner<Values, SequenceHash> lists_;
  std::vector<std::uint32_t> sequence_;
  std::vector<bool> quiet_;
  Values gaps_;
  Values durations_;
};

}  // namespace hopcast
