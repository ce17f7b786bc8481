#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <vector>

namespace hopcast {

// Index 0 is never handed out, so zeroed memory holds only empty lists.
using Handle = std::uint32_t;
inline constexpr Handle kNone = 0;

// Objects named by small handles. Adding one may move the others.
template <typename Object>
class Pool {
 public:
  Handle add(const Object& object) {
    if (free_.empty()) {
      objects_.push_back(object);
      return static_cast<Handle>(objects_.size() - 1);
    }
    const Handle handle = free_.back();
    free_.pop_back();
    objects_[handle] = object;
    return handle;
  }

  void remove(Handle handle) { free_.push_back(handle); }
  Object& operator[](Handle handle) { return objects_[handle]; }
  const Object& operator[](Handle handle) const { return objects_[handle]; }

 private:
  std::vector<Object> objects_{1};
  std::vector<Handle> free_;
};

// Zeroed by the system page by page, so the idle part of a large machine costs no memory.
template <typename Plain>
class ZeroedArray {
 public:
  explicit ZeroedArray(std::size_t size)
      : items_(static_cast<Plain*>(std::calloc(size + 1, sizeof(Plain)))) {
    if (!items_) throw std::bad_alloc();
  }

  Plain& operator[](std::size_t index) const { return items_.get()[index]; }

 private:
  struct Free {
    void operator()(Plain* items) const { std::free(items); }
  };
  std::unique_ptr<Plain, Free> items_;
};

}  // namespace hopcast
