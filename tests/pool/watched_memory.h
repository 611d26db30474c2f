#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <utility>

#include "core/memory_source.h"
#include "devhal/error.h"

namespace devhal::testing {

/// Stands between a pool and its source. It holds the pool to the source's contract, counts
/// calls, and makes a chosen one fail.
class WatchedMemory final : public detail::MemorySource, private detail::VirtualMemory {
 public:
  enum class Failure { refusal, exception };

  explicit WatchedMemory(std::unique_ptr<MemorySource> inner) : inner_(std::move(inner)) {}
  ~WatchedMemory() override {
    EXPECT_EQ(held(), 0U) << "memory leaked";
    EXPECT_TRUE(ranges_.empty()) << "addresses leaked";
  }

  Traits traits() const override { return inner_->traits(); }
  MemoryInfo info() override { return inner_->info(); }
  VirtualMemory* virtual_memory() override { return pages() != nullptr ? this : nullptr; }

  std::uintptr_t allocate(std::size_t bytes) override {
    const std::uintptr_t handle = fails() ? 0 : inner_->allocate(bytes);
    if (handle != 0) segments_[handle] = bytes;
    return handle;
  }
  void release(std::uintptr_t handle, std::size_t bytes) noexcept override {
    ++calls;
    EXPECT_EQ(segments_[handle], bytes);
    segments_.erase(handle);
    on_loss(handle, bytes);
    inner_->release(handle, bytes);
  }

  /// The bytes that the pool has, with each segment rounded up as blocks are.
  std::size_t held() const {
    std::size_t bytes = mapped_.size() * page();
    for (const auto& segment : segments_) bytes += (segment.second + 511) / 512 * 512;
    return bytes;
  }

  bool backs(std::uintptr_t address, std::size_t bytes) const {
    if (inside(segments_, address, bytes)) return true;
    for (std::uintptr_t at = address / page() * page(); at < address + bytes; at += page()) {
      if (!mapped_.contains(at)) return false;
    }
    return true;
  }

  std::size_t calls = 0;
  std::size_t fallible_calls = 0;
  std::size_t moved_bytes = 0;
  std::size_t failing_call = SIZE_MAX;  ///< Counted among the fallible, from 0.
  Failure failure = Failure::refusal;
  bool refuses_addresses = false;
  /// Told of each stretch whose memory is about to go.
  std::function<void(std::uintptr_t, std::size_t)> on_loss = [](std::uintptr_t, std::size_t) {};

 private:
  using Stretches = std::map<std::uintptr_t, std::size_t>;

  static bool inside(const Stretches& stretches, std::uintptr_t address, std::size_t bytes) {
    auto next = stretches.upper_bound(address);
    if (next == stretches.begin()) return false;
    --next;
    return address + bytes <= next->first + next->second;
  }

  VirtualMemory* pages() const { return inner_->virtual_memory(); }
  std::size_t page() const { return traits().page_size; }

  bool fails() {
    ++calls;
    if (fallible_calls++ != failing_call) return false;
    if (failure == Failure::exception) throw DeviceError("injected");
    return true;
  }

  void mark(std::uintptr_t address, std::size_t bytes, bool mapped) {
    EXPECT_TRUE(address % page() == 0 && bytes % page() == 0 && inside(ranges_, address, bytes));
    for (std::uintptr_t at = address; at < address + bytes; at += page()) {
      EXPECT_TRUE(mapped ? mapped_.insert(at).second : mapped_.erase(at) == 1);
    }
  }

  std::uintptr_t reserve(std::size_t bytes) override {
    const std::uintptr_t base = fails() || refuses_addresses ? 0 : pages()->reserve(bytes);
    if (base != 0) ranges_[base] = bytes;
    return base;
  }
  void unreserve(std::uintptr_t base, std::size_t bytes) noexcept override {
    ++calls;
    EXPECT_EQ(ranges_[base], bytes);
    EXPECT_EQ(mapped_.lower_bound(base), mapped_.lower_bound(base + bytes));
    ranges_.erase(base);
    pages()->unreserve(base, bytes);
  }
  bool map(std::uintptr_t address, std::size_t bytes) override {
    if (fails() || !pages()->map(address, bytes)) return false;
    mark(address, bytes, true);
    return true;
  }
  std::size_t move(std::uintptr_t from, std::uintptr_t to, std::size_t bytes) override {
    on_loss(from, bytes);
    if (fails()) bytes = bytes / page() / 2 * page();
    if (bytes == 0) return 0;
    bytes = pages()->move(from, to, bytes);
    mark(from, bytes, false);
    mark(to, bytes, true);
    moved_bytes += bytes;
    return bytes;
  }
  void unmap(std::uintptr_t address, std::size_t bytes) noexcept override {
    ++calls;
    on_loss(address, bytes);
    mark(address, bytes, false);
    pages()->unmap(address, bytes);
  }

  std::unique_ptr<MemorySource> inner_;
  Stretches segments_;
  Stretches ranges_;
  std::set<std::uintptr_t> mapped_;
};

}  // namespace devhal::testing
