// The records of many ranks are visited in no order, and on small pages the processor spends a
// third of its time in translating their addresses.
#pragma once

#include <sys/mman.h>

#include <memory>
#include <memory_resource>
#include <vector>

namespace hopcast {

// Best before the memory is touched. It is only advice, so it may fail.
inline void prefer_huge_pages(void* memory, std::size_t bytes) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20U;
  if (std::align(kHugePage, kHugePage, memory, bytes) != nullptr)
    madvise(memory, bytes - bytes % kHugePage, MADV_HUGEPAGE);
}

template <typename Item>
struct HugePageAllocator {
  using value_type = Item;

  static Item* allocate(std::size_t count) {
    Item* items = std::allocator<Item>().allocate(count);
    prefer_huge_pages(items, count * sizeof(Item));
    return items;
  }
  static void deallocate(Item* items, std::size_t count) {
    std::allocator<Item>().deallocate(items, count);
  }
  bool operator==(const HugePageAllocator&) const = default;
};

template <typename Item>
using LargeVector = std::vector<Item, HugePageAllocator<Item>>;

class HugePageResource final : public std::pmr::memory_resource {
  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    void* memory = std::pmr::new_delete_resource()->allocate(bytes, alignment);
    prefer_huge_pages(memory, bytes);
    return memory;
  }
  void do_deallocate(void* memory, std::size_t bytes, std::size_t alignment) override {
    std::pmr::new_delete_resource()->deallocate(memory, bytes, alignment);
  }
  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override {
    return this == &other;
  }
};

}  // namespace hopcast
