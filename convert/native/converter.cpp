#include "convert/native/converter.hpp"

#include <mutex>

#include "hopcast/native/cores.hpp"

namespace hopcast {
namespace {

constexpr std::size_t kCallsInABatch = 1 << 20;

}  // namespace

Columns Converter::advance() {
  std::mutex lock;
  std::map<Rank, FoldedRank> batch;
  std::size_t calls = 0;
  const auto work = [&] {
    std::unique_lock guard(lock);
    while (!done() && calls < kCallsInABatch) {
      const Rank rank = next_rank_++;
      guard.unlock();
      FoldedRank folded = source_.read(rank);
      guard.lock();
      calls += folded.gaps.size() + 1;
      batch.emplace(rank, std::move(folded));
    }
  };
  on_every_core(work);

  Columns times{{"gaps", {}}, {"durations", {}}};
  for (auto& [name, column] : times) column.reserve(calls);
  for (auto& [rank, folded] : batch) {
    times["gaps"].insert(times["gaps"].end(), folded.gaps.begin(), folded.gaps.end());
    times["durations"].insert(times["durations"].end(), folded.durations.begin(),
                              folded.durations.end());
    assembler_.add(std::move(folded));
  }
  return times;
}

}  // namespace hopcast
