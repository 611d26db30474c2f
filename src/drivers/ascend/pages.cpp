#include "drivers/ascend/pages.h"

#include <algorithm>

#include "core/driver.h"

namespace devhal::detail::ascend {

Pages::Pages(const Context& context) : context_(context) {
  properties_.device = context.id();
  const Current acl(context);
  std::size_t granularity = 0;
  supported_ = acl::tolerate(acl->aclrtMemGetAllocationGranularity.attempt(
      &properties_, acl::Granularity::recommended, &granularity));
  page_size_ = std::max(page_size_, granularity);
}

std::uintptr_t Pages::reserve(std::size_t bytes) {
  const Current acl(context_);
  void* base = nullptr;
  const bool reserved = acl::tolerate(
      acl->aclrtReserveMemAddress.attempt(&base, bytes, 0, nullptr, acl::kReserveHugePages));
  return reserved ? address_of(base).flat() : 0;
}

void Pages::unreserve(std::uintptr_t base, std::size_t) noexcept {
  clean_up(context_, [&](const acl::Api& api) { api.aclrtReleaseMemAddress(acl::pointer(base)); });
}

bool Pages::map(std::uintptr_t address, std::size_t bytes) {
  const Current acl(context_);
  std::size_t mapped = 0;
  try {
    while (mapped < bytes && map_new_page(address + mapped)) mapped += page_size_;
  } catch (...) {
    unmap(address, mapped);
    throw;
  }
  if (mapped < bytes) unmap(address, mapped);
  return mapped == bytes;
}

std::size_t Pages::move(std::uintptr_t from, std::uintptr_t to, std::size_t bytes) {
  const Current acl(context_);
  std::size_t moved = 0;
  // ACL does not promise that a handle can be at two addresses, so the old one goes first.
  for (; moved < bytes; moved += page_size_) {
    const acl::PhysicalHandle handle = detach(from + moved);
    if (handle == nullptr) break;
    if (attach(to + moved, handle)) continue;
    if (attach(from + moved, handle)) break;
    throw FatalDeviceError("aclrtMapMem could not put back a page of the memory pool");
  }
  return moved;
}

void Pages::unmap(std::uintptr_t address, std::size_t bytes) noexcept {
  clean_up(context_, [&](const acl::Api& api) {
    for (std::size_t done = 0; done < bytes; done += page_size_) {
      if (const auto handle = detach(address + done)) api.aclrtFreePhysical.attempt(handle);
    }
  });
}

bool Pages::map_new_page(std::uintptr_t address) {
  const acl::Api& api = acl::api();
  acl::PhysicalHandle handle = nullptr;
  if (!acl::fits(api.aclrtMallocPhysical, &handle, page_size_, &properties_, 0)) return false;
  if (attach(address, handle)) return true;
  api.aclrtFreePhysical(handle);
  return false;
}

bool Pages::attach(std::uintptr_t address, acl::PhysicalHandle handle) {
  const auto result =
      acl::api().aclrtMapMem.attempt(acl::pointer(address), page_size_, 0, handle, 0);
  if (!acl::tolerate(result)) return false;
  const std::lock_guard lock(mutex_);
  handles_[address] = handle;
  return true;
}

acl::PhysicalHandle Pages::detach(std::uintptr_t address) {
  if (!acl::tolerate(acl::api().aclrtUnmapMem.attempt(acl::pointer(address)))) return nullptr;
  const std::lock_guard lock(mutex_);
  return handles_.extract(address).mapped();
}

}  // namespace devhal::detail::ascend
