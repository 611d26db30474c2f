#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/spin.h"
#include "core/address.h"
#include "core/history.h"

namespace devhal::detail {

class DeviceState;

/// A live block of memory, as the layers above the pool see it.
///
/// The pool recycles these records but never deletes one, so queued work may keep a pointer to
/// a freed one and tell by `generation` that it is gone.
struct Allocation {
  // Set by the pool.
  Address address;
  std::size_t bytes = 0;  ///< As requested.

  // Kept by the runtime.
  DeviceState* device = nullptr;
  /// For raw memory, the stream that allocated it: its free counts as a use there.
  Timeline* raw_stream = nullptr;
  std::atomic<std::uint64_t> generation{0};  ///< Counts frees. The pool leaves it alone.
  std::atomic<std::uint32_t> references{0};
  bool shared = false;    ///< Other processes may use it, and it is no record of a pool.
  bool exported = false;  ///< Another library has been given its address.
  /// For imported memory, which belongs to no pool: the record that keeps its history, by address.
  Allocation* address_space = nullptr;

  SpinLock lock;  ///< Guards `history` while the block is live.
  /// From the pool: what the first access must wait for. To the pool: the last uses.
  History history;
};

}  // namespace devhal::detail
