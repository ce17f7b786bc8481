#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <vector>

#include "hopcast/native/huge_pages.hpp"

namespace hopcast {

// Index 0 is never handed out, so zeroed memory holds only empty lists.
using Handle = std::uint32_t;
inline constexpr Handle kNone = 0;
inline constexpr Handle kHandles = 1U << 31U;  // all are less

// Objects named by small handles. Adding one may move the others.
template <typename Object>
class Pool {
 public:
  // Takes an object, or its first fields: built in its place, it is not copied by way of the stack.
  template <typename... Fields>
  [[gnu::always_inline]] Handle add(const Fields&... fields) {
    if (free_count_ == 0) [[unlikely]]
      grow();
    const Handle handle = free_[--free_count_];
    new (&objects_[handle]) Object{fields...};
    return handle;
  }

  void remove(Handle handle) { free_[free_count_++] = handle; }
  Object& operator[](Handle handle) { return objects_[handle]; }
  const Object& operator[](Handle handle) const { return objects_[handle]; }

 private:
  static constexpr std::size_t kGrowth = 256;

  [[gnu::noinline]] void grow() {
    const std::size_t old_size = objects_.size();
    if (old_size > kHandles - kGrowth) throw std::bad_alloc();
    objects_.resize(old_size + kGrowth);
    free_.resize(objects_.size());
    for (std::size_t handle = objects_.size(); handle-- > old_size;)
      remove(static_cast<Handle>(handle));
  }

  LargeVector<Object> objects_ = LargeVector<Object>(1);
  std::vector<Handle> free_;
  std::size_t free_count_ = 0;
};

// Zeroed by the system page by page, so the idle part of a large machine costs no memory.
template <typename Plain>
class ZeroedArray {
 public:
  explicit ZeroedArray(std::size_t size) : memory_(std::calloc(size + 1, sizeof(Plain))) {
    if (!memory_) throw std::bad_alloc();
    void* first = memory_.get();
    std::size_t space = (size + 1) * sizeof(Plain);
    if (space <= kMostOnHugePages) prefer_huge_pages(first, space);
    items_ = static_cast<Plain*>(std::align(alignof(Plain), size * sizeof(Plain), first, space));
  }

  Plain& operator[](std::size_t index) const { return items_[index]; }

 private:
  // A few items far apart would bring all of it into memory.
  static constexpr std::size_t kMostOnHugePages = std::size_t{128} << 20U;

  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };
  std::unique_ptr<void, Free> memory_;
  Plain* items_;
};

}  // namespace hopcast
