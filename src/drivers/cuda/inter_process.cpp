#include "drivers/cuda/inter_process.h"

#include <fcntl.h>

#include "base/text.h"
#include "devhal/error.h"

namespace devhal::detail::cuda {
namespace {

void take_apart(const cu::Api& api, cu::MemoryHandle handle, cu::Pointer address, bool mapped,
                std::size_t bytes) noexcept {
  if (mapped) api.cuMemUnmap.attempt(address, bytes);
  if (address != 0) api.cuMemAddressFree.attempt(address, bytes);
  api.cuMemRelease.attempt(handle);
}

}  // namespace

bool ShareableMemory::supported() const {
  return context_.attribute(cu::Attribute::virtual_memory) != 0 &&
         context_.attribute(cu::Attribute::file_descriptors) != 0;
}

std::uintptr_t ShareableMemory::allocate(std::size_t bytes) {
  const CurrentBesideCapture cuda(context_);
  cu::AllocationProperties properties = context_.allocation_properties();
  properties.handle_types = static_cast<unsigned>(cu::HandleType::file_descriptor);
  cu::MemoryHandle handle = 0;
  if (!cu::succeeds<cu::kNoMemory>(cuda->cuMemCreate, &handle, bytes, &properties, 0)) return 0;
  return attach(handle, bytes);
}

int ShareableMemory::make_descriptor(std::uintptr_t address) {
  std::unique_lock lock(mutex_);
  const cu::MemoryHandle handle = handles_.at(address);
  lock.unlock();
  const CurrentBesideCapture cuda(context_);
  int descriptor = -1;
  cuda->cuMemExportToShareableHandle(&descriptor, handle, cu::HandleType::file_descriptor, 0);
  fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  return descriptor;
}

std::uintptr_t ShareableMemory::import(int descriptor, std::size_t bytes) {
  const CurrentBesideCapture cuda(context_);
  cu::MemoryHandle handle = 0;
  cuda->cuMemImportFromShareableHandle(
      &handle, reinterpret_cast<void*>(static_cast<std::uintptr_t>(descriptor)),
      cu::HandleType::file_descriptor);
  const std::uintptr_t address = attach(handle, bytes);
  if (address != 0) return address;
  throw_out_of_memory(concat("gpu:", context_.id(), " cannot map ", format_bytes(bytes),
                             " of another process's memory; free some of its own"));
}

void ShareableMemory::release(std::uintptr_t address, std::size_t bytes) noexcept {
  clean_up(context_, [&](const cu::Api& api) {
    std::unique_lock lock(mutex_);
    const cu::MemoryHandle handle = handles_.extract(address).mapped();
    lock.unlock();
    take_apart(api, handle, address, true, bytes);
  });
}

std::uintptr_t ShareableMemory::attach(cu::MemoryHandle handle, std::size_t bytes) {
  const cu::Api& api = cu::api();
  const cu::AccessDescription access{.location = {.id = context_.device()}};
  cu::Pointer address = 0;
  bool mapped = false;
  try {
    mapped = cu::succeeds<cu::kNoMemory>(api.cuMemAddressReserve, &address, bytes, 0, 0, 0) &&
             cu::succeeds<cu::kNoMemory>(api.cuMemMap, address, bytes, 0, handle, 0);
    if (mapped && cu::succeeds<cu::kNoMemory>(api.cuMemSetAccess, address, bytes, &access, 1)) {
      const std::lock_guard lock(mutex_);
      handles_[address] = handle;
      return address;
    }
  } catch (...) {
    take_apart(api, handle, address, mapped, bytes);
    throw;
  }
  take_apart(api, handle, address, mapped, bytes);
  return 0;
}

}  // namespace devhal::detail::cuda
