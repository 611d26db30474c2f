#include "stream/host_reads.h"

#include <algorithm>

namespace devhal::detail {

std::uintptr_t ReadBuffers::take(MemorySource& pinned) {
  std::unique_lock lock(mutex_);
  const auto spare = std::ranges::find_if(spares_, &Point::complete, &Spare::last_use);
  if (spare == spares_.end()) {
    lock.unlock();
    return pinned.allocate(kBytes);
  }
  const std::uintptr_t handle = spare->handle;
  spares_.erase(spare);
  return handle;
}

void ReadBuffers::give(std::uintptr_t handle, Point last_use) {
  const std::lock_guard lock(mutex_);
  spares_.push_back({handle, last_use});
}

}  // namespace devhal::detail
