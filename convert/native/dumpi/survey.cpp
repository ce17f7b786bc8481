#include "convert/native/dumpi/survey.hpp"

#include <unordered_map>

namespace hopcast::dumpi {
namespace {

bool constructs(std::uint16_t record) {
  static const auto kConstructs = [] {
    std::array<bool, kLayouts.size()> table{};
    for (std::size_t i = 0; i < table.size(); ++i)
      table[i] = kLayouts[i].arguments.find('n') != std::string_view::npos;
    for (std::size_t i = label("Comm_group"); i < label("Group_free"); ++i) table[i] = true;
    for (const char* name :
         {"Comm_remote_group", "Win_create", "Win_get_group", "Win_post", "Win_start"})
      table[label(name)] = true;
    return table;
  }();
  return kConstructs[record];
}

Construction construction(const Entry& entry) {
  Construction made{entry.offset, entry.label, {}, {}};
  const std::string_view layout = kLayouts[entry.label].arguments;
  const std::size_t count = std::min(layout.find('{'), layout.size());
  for (std::size_t i = 0; i < count; ++i) made.scalars.push_back(entry[i]);
  if (const std::size_t at = layout.find('I'); at < count)
    made.array = entry.arguments[at].integers();
  if (const std::size_t at = layout.find('J'); at < count) {
    Argument range{0, entry.arguments[at].items};
    for (std::int64_t i = 0; i < entry[at]; ++i) {
      range = {range.integer(range.value), range.items + 4 * (range.value + 1)};
      if (range.value == 3)
        made.array.insert(made.array.end(), {range.integer(0), range.integer(1), range.integer(2)});
    }
  }
  return made;
}

}  // namespace

Survey survey(const std::string& path) {
  static constexpr auto kInit = label("Init");
  static constexpr auto kInitThread = label("Init_thread");
  static constexpr auto kSize = label("Comm_size");
  static constexpr auto kRank = label("Comm_rank");
  static constexpr auto kFree = label("Comm_free");
  File file(path);
  Survey found{.host = file.host()};
  std::vector<bool> seen(std::size_t{1} << 16U);
  std::fill_n(seen.begin(), kFirstCommunicator, true);
  std::unordered_map<std::int64_t, std::size_t> unseen;
  for (Entry entry; file.next(entry);) {
    const bool starts = entry.label == kInit || entry.label == kInitThread;
    if (starts || found.threads.empty()) {
      found.threads = {entry.thread};
      found.processor.start = starts ? entry.processor.stop : entry.processor.start;
      found.wall.start = starts ? entry.wall.stop : entry.wall.start;
    }
    found.contents &= entry.contents;
    if (entry.thread == found.threads[0]) {
      found.processor.stop = entry.processor.start;
      found.wall.stop = entry.wall.start;
    } else if (std::ranges::find(found.threads, entry.thread) == found.threads.end()) {
      found.threads.push_back(entry.thread);
    }
    if (entry.communicator >= 0 && !seen[entry.communicator]) {
      seen[entry.communicator] = true;
      unseen[entry.communicator] = found.constructions.size();
      found.constructions.push_back(
          {entry.offset, Construction::kUnseen, {entry.communicator, 0, 0}, {}});
    }
    if ((entry.label == kSize || entry.label == kRank) && unseen.contains(entry[0])) {
      found.constructions[unseen[entry[0]]].scalars[entry.label == kSize ? 1 : 2] = entry[1];
    }
    // A communicator that DUMPI does not see being made may get a freed one's number.
    if (entry.label == kFree && entry[0] >= kFirstCommunicator) seen[entry[0]] = false;
    if (!constructs(entry.label)) continue;
    found.constructions.push_back(construction(entry));
    const std::size_t made = kLayouts[entry.label].arguments.find('n');
    if (made != std::string_view::npos) {
      seen[entry[made]] = true;
      unseen.erase(entry[made]);
    }
  }
  return found;
}

}  // namespace hopcast::dumpi
