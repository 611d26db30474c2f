#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

// Device memory. A device address lies in a range that the host can neither read nor write; its
// bytes are elsewhere, and queued work reaches them through a Lease. New memory begins with
// garbage. Each device has MEMORY_MIB. Whatever breaks a rule below throws Misuse.

namespace standin {

inline constexpr std::size_t kGranularity = std::size_t{2} << 20;
inline constexpr int kPinned = -1;   ///< As an owner: page-locked host memory.
inline constexpr int kUnknown = -2;  ///< As an owner: pageable memory, if anything.

std::size_t total_bytes();
std::size_t used_bytes(int device);

/// The device whose memory is mapped at an address, or kPinned, or kUnknown.
int owner_of(std::uintptr_t address);

/// A plain allocation that only its owner, a device or kPinned, frees. 0 if it does not fit.
std::uintptr_t allocate(int owner, std::size_t bytes);
/// The address is one that `allocate` gave, and no queued work uses the memory.
void deallocate(int owner, std::uintptr_t address);

// Virtual memory. Addresses and sizes are multiples of kGranularity.

/// 0 if the system refuses.
std::uintptr_t reserve(std::size_t bytes);
/// Takes a whole reservation with nothing mapped.
void unreserve(std::uintptr_t base, std::size_t bytes);
/// A handle to physical memory, or 0 if it does not fit.
std::uint64_t create_physical(int device, std::size_t bytes, bool shareable = false);
/// A new file descriptor for memory that was created shareable, which any process may import.
int export_physical(std::uint64_t handle);
std::uint64_t import_physical(int descriptor);
/// The memory returns once it is also unmapped.
void release_physical(std::uint64_t handle);
/// Maps a whole handle at reserved, unmapped addresses. No device has access yet.
void map(std::uintptr_t address, std::size_t bytes, std::uint64_t handle);
/// Takes whole mappings with no gap between them, which no queued work uses.
void unmap(std::uintptr_t address, std::size_t bytes);
/// Takes whole mappings with no gap between them.
void grant(std::uintptr_t address, std::size_t bytes, int device);
/// Whether `device` may use the mapping at an address.
bool granted(std::uintptr_t address, int device);

struct Mapping;

/// One piece of queued work's use of memory. Make it when the work is queued and destroy it when
/// the work is done, both with the lock.
class Lease {
 public:
  /// A mapped stretch of device addresses, and where the host finds its first byte.
  struct Window {
    std::uintptr_t begin = 0;
    std::size_t bytes = 0;
    std::byte* host = nullptr;
  };

  Lease();
  ~Lease();
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  /// Where the host finds bytes of device or pinned memory that `device` uses. All of them were
  /// mapped before the lease was made, and it is misuse to unmap them while it lasts.
  std::byte* resolve(int device, std::uintptr_t address, std::size_t bytes);
  /// The same for the whole mapping around an address, for work that finds out as it runs.
  Window window(int device, std::uintptr_t address);

 private:
  std::uint64_t made_;
  std::vector<std::shared_ptr<Mapping>> held_;
};

}  // namespace standin
