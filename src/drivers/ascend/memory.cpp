#include "drivers/ascend/memory.h"

#include <cstring>

#include "core/address.h"
#include "drivers/cpu/memory/system.h"

namespace devhal::detail::ascend {
namespace {

/// ACL aligns host memory to 64 bytes only. So we take more, and note its start before ours.
constexpr std::size_t kPinnedAlignment = 256;

void* note_before(std::uintptr_t handle) { return acl::pointer(handle - sizeof(void*)); }

}  // namespace

MemoryInfo DeviceMemory::info() {
  MemoryInfo info;
  Current(context_)->aclrtGetMemInfo(acl::MemoryKind::hbm, &info.free, &info.total);
  return info;
}

std::uintptr_t DeviceMemory::allocate(std::size_t bytes) {
  if (bytes > info().total) return 0;  // ACL calls an absurd size a bad argument.
  const Current acl(context_);
  void* address = nullptr;
  if (!acl::fits(acl->aclrtMalloc, &address, bytes, acl::Policy::huge_first)) return 0;
  return address_of(address).flat();
}

void DeviceMemory::release(std::uintptr_t handle, std::size_t) noexcept {
  clean_up(context_, [&](const acl::Api& api) { api.aclrtFree(acl::pointer(handle)); });
}

MemoryInfo PinnedMemory::info() { return cpu::system_memory(); }

std::uintptr_t PinnedMemory::allocate(std::size_t bytes) {
  if (bytes > info().total) return 0;
  const Current acl(context_);
  void* start = nullptr;
  if (!acl::fits(acl->aclrtMallocHost, &start, bytes + kPinnedAlignment)) return 0;
  const std::uintptr_t handle = (address_of(start).flat() | (kPinnedAlignment - 1)) + 1;
  std::memcpy(note_before(handle), static_cast<void*>(&start), sizeof start);
  return handle;
}

void PinnedMemory::release(std::uintptr_t handle, std::size_t) noexcept {
  clean_up(context_, [&](const acl::Api& api) {
    void* start = nullptr;
    std::memcpy(static_cast<void*>(&start), note_before(handle), sizeof start);
    api.aclrtFreeHost(start);
  });
}

}  // namespace devhal::detail::ascend
