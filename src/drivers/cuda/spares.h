#pragma once

#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "base/spin.h"
#include "drivers/cuda/api/driver.h"

namespace devhal::detail::cuda {

/// Things that are slow to make, or that stall the device when they are destroyed, kept for their
/// next user. Any thread may call.
template <class T>
class Spares {
 public:
  std::optional<T> take() {
    const std::lock_guard lock(lock_);
    if (items_.empty()) return {};
    std::optional<T> item = std::move(items_.back());
    items_.pop_back();
    return item;
  }

  void give(T item) {
    if (cu::spoiled_by_fork()) return;  // The lock may belong to a thread of the parent.
    const std::lock_guard lock(lock_);
    items_.push_back(std::move(item));
  }

 private:
  SpinLock lock_;
  std::vector<T> items_;
};

}  // namespace devhal::detail::cuda
