#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "core/address.h"
#include "devhal/memory.h"

namespace devhal::detail {

/// Address ranges whose pages can be backed, moved and dropped one by one. Optional for a driver.
///
/// Addresses and sizes are multiples of the source's page size, and each range lies within one
/// reservation; a move may go from one reservation to another.
/// Any thread may call, several at once on different pages. Calls may stall on unrelated device
/// work, so the caller holds no lock that a free needs. No queued work uses a page that is moved
/// or unmapped: the caller has waited.
class VirtualMemory {
 public:
  /// An address range with no memory behind it, or 0 if the system refuses.
  virtual std::uintptr_t reserve(std::size_t bytes) = 0;
  /// Gives back a whole reservation in which nothing is mapped.
  virtual void unreserve(std::uintptr_t base, std::size_t bytes) noexcept = 0;

  /// Backs unmapped pages with new memory. False, with none mapped, if there is not enough.
  virtual bool map(std::uintptr_t address, std::size_t bytes) = 0;
  /// Takes the memory from under mapped pages and puts it under unmapped ones; its contents need
  /// not survive. Returns the bytes moved, from the start. The rest is as it was.
  virtual std::size_t move(std::uintptr_t from, std::uintptr_t to, std::size_t bytes) = 0;
  /// Returns the memory under mapped pages to the system. The addresses stay reserved.
  virtual void unmap(std::uintptr_t address, std::size_t bytes) noexcept = 0;
  /// The same, for addresses that another library may still follow. Where the host can reach them,
  /// they then read as zeros, as do those that a page has moved away from.
  virtual void vacate(std::uintptr_t address, std::size_t bytes) noexcept { unmap(address, bytes); }
  /// Whether addresses that read as zeros have become costly, where they lie among reserved ones.
  virtual bool is_crowded() const { return false; }

 protected:
  ~VirtualMemory() = default;
};

/// Device memory that other processes can map. Optional for a driver.
///
/// Sizes are multiples of the source's page size. The memory lasts while any process has a handle
/// or a descriptor for it. Any thread may call, and calls may stall like those of VirtualMemory.
class InterProcessMemory {
 public:
  /// A handle, or 0 if there is not enough memory.
  virtual std::uintptr_t allocate(std::size_t bytes) = 0;
  /// A new file descriptor, which the caller closes, for a handle from `allocate`.
  virtual int make_descriptor(std::uintptr_t handle) = 0;
  /// A handle to the memory of another process's descriptor, which stays open.
  virtual std::uintptr_t import(int descriptor, std::size_t bytes) = 0;
  /// Takes either kind of handle. No queued work of this process uses it.
  virtual void release(std::uintptr_t handle, std::size_t bytes) noexcept = 0;

 protected:
  ~InterProcessMemory() = default;
};

/// Where a pool gets its memory. Any thread may call. Failures other than a lack of memory throw
/// DeviceError.
class MemorySource {
 public:
  struct Traits {
    std::size_t page_size = std::size_t{2} << 20;  ///< A power of two.
    std::size_t padding = 0;    ///< Bytes that kernels may touch after the end of each block.
    bool host_visible = false;  ///< Handles are pointers that the host can follow.
    bool opaque = false;        ///< Handles are not addresses, so an offset cannot be added to one.
    std::size_t largest_block = SIZE_MAX;  ///< The most that `allocate` can ever give at once.
    /// Each page takes driver calls to map, move or unmap, while `allocate` takes one for any size.
    bool costly_pages = false;
    bool knows_free = false;  ///< No more can be had than `info` calls free.

    /// One name for each byte, however it was reached: addresses are offsets from the handle 0.
    Address canonical(Address address) const {
      return opaque ? address : Address{0, address.flat()};
    }
  };

  virtual ~MemorySource() = default;

  virtual Traits traits() const = 0;
  /// Free and total bytes. The total is a pool's default limit.
  virtual MemoryInfo info() = 0;

  /// A handle to `bytes` (not 0) aligned to 256 or more, or 0 if there is not enough memory.
  virtual std::uintptr_t allocate(std::size_t bytes) = 0;
  /// No queued work uses the memory. May stall, like the calls of VirtualMemory.
  virtual void release(std::uintptr_t handle, std::size_t bytes) noexcept = 0;

  /// Checks another library's memory, as far as the driver can, and throws ValueError if the device
  /// cannot use it. Returns its place in the outermost handle, if the handle is part of another.
  virtual Address admit(Address foreign, std::size_t /*bytes*/) { return foreign; }

  /// Calls a user's code in such a way that its own calls to the vendor reach this device.
  virtual void call_on_device(const std::function<void()>& call) { call(); }

  /// Null if the driver or the device has none.
  virtual VirtualMemory* virtual_memory() { return nullptr; }
  /// Likewise.
  virtual InterProcessMemory* inter_process() { return nullptr; }
};

}  // namespace devhal::detail
