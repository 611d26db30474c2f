#include "pool/backing.h"

#include "base/sanitizer.h"

namespace devhal::detail {

Backing::Backing(MemorySource& source)
    : source_(source),
      pages_(source.virtual_memory()),
      traits_(source.traits()),
      poisons_(traits_.host_visible && under_address_sanitizer()) {}

std::uintptr_t Backing::allocate_segment(std::size_t bytes,
                                         const std::shared_ptr<MemorySource>& plugin) {
  MemorySource& source = plugin ? *plugin : source_;
  const std::uintptr_t handle = source.allocate(bytes);
  if (handle == 0) return 0;
  try {
    segments_[handle] = {bytes, plugin};
  } catch (...) {
    source.release(handle, bytes);
    throw;
  }
  if (poisons_) forbid_access(handle, bytes);
  return handle;
}

void Backing::release_segment(std::uintptr_t handle) noexcept {
  const auto [bytes, plugin] = segments_.extract(handle).mapped();
  if (poisons_) allow_access(handle, bytes);
  if (!keeps_) (plugin ? *plugin : source_).release(handle, bytes);
}

void Backing::unreserve(std::uintptr_t base, std::size_t bytes) noexcept {
  if (!keeps_) pages_->unreserve(base, bytes);
}

bool Backing::map(std::uintptr_t address, std::size_t bytes) {
  if (!pages_->map(address, bytes)) return false;
  if (poisons_) forbid_access(address, bytes);
  return true;
}

std::size_t Backing::move(std::uintptr_t from, std::uintptr_t to, std::size_t bytes) {
  const std::size_t moved = pages_->move(from, to, bytes);
  if (poisons_) {
    allow_access(from, moved);
    forbid_access(to, moved);
  }
  return moved;
}

void Backing::unmap(std::uintptr_t address, std::size_t bytes) noexcept {
  if (poisons_) allow_access(address, bytes);
  if (!keeps_) pages_->unmap(address, bytes);
}

void Backing::vacate(std::uintptr_t address, std::size_t bytes) noexcept {
  if (poisons_) allow_access(address, bytes);
  if (!keeps_) pages_->vacate(address, bytes);
}

}  // namespace devhal::detail
