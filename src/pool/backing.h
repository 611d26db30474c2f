#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <unordered_map>

#include "core/memory_source.h"

namespace devhal::detail {

/// Every call that a pool makes to its driver for memory. One thread at a time, with no arena
/// locked. Under AddressSanitizer, memory is poisoned while it comes in and cleared as it leaves.
class Backing {
 public:
  explicit Backing(MemorySource& source);
  Backing(const Backing&) = delete;
  Backing& operator=(const Backing&) = delete;

  const MemorySource::Traits& traits() const { return traits_; }
  bool poisons() const { return poisons_; }
  /// From now on, memory that is given back does not reach the driver. Any thread may call.
  void keep_all() { keeps_ = true; }
  bool has_pages() const { return pages_ != nullptr; }
  bool has_costly_pages() const { return has_pages() && traits_.costly_pages; }
  bool has_segments() const { return !segments_.empty(); }
  bool is_crowded() const { return has_pages() && pages_->is_crowded(); }
  /// Counts the views of reservations that nothing keeps from reading bytes after their decommit.
  /// Any thread may call.
  std::atomic<std::size_t>& loose_views() { return loose_views_; }
  MemoryInfo info() { return source_.info(); }

  /// 0 if there is not enough memory. A user's `plugin` takes the driver's place.
  std::uintptr_t allocate_segment(std::size_t bytes, const std::shared_ptr<MemorySource>& plugin);
  void release_segment(std::uintptr_t handle) noexcept;

  /// 0 if the system refuses.
  std::uintptr_t reserve(std::size_t bytes) { return pages_->reserve(bytes); }
  void unreserve(std::uintptr_t base, std::size_t bytes) noexcept;
  bool map(std::uintptr_t address, std::size_t bytes);
  std::size_t move(std::uintptr_t from, std::uintptr_t to, std::size_t bytes);
  void unmap(std::uintptr_t address, std::size_t bytes) noexcept;
  void vacate(std::uintptr_t address, std::size_t bytes) noexcept;
  /// For a reservation's addresses: `vacate` while there are loose views, and otherwise `unmap`.
  void abandon(std::uintptr_t address, std::size_t bytes) noexcept {
    loose_views_ != 0 ? vacate(address, bytes) : unmap(address, bytes);
  }

 private:
  struct Segment {
    std::size_t bytes;
    std::shared_ptr<MemorySource> plugin;
  };

  MemorySource& source_;
  VirtualMemory* const pages_;
  const MemorySource::Traits traits_;
  const bool poisons_;
  std::atomic<bool> keeps_{false};
  std::atomic<std::size_t> loose_views_{0};
  std::unordered_map<std::uintptr_t, Segment> segments_;
};

}  // namespace devhal::detail
