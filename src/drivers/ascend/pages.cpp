#include "drivers/ascend/pages.h"

#include <algorithm>

#include "base/text.h"
#include "core/driver.h"

namespace devhal::detail::ascend {
namespace {

/// Takes a step back, without which the pool would be wrong about where its pages are.
template <class Step>
void undo(Step step) {
  std::string reason = "the device is out of memory";
  try {
    if (step()) return;
  } catch (const DeviceError& error) {
    reason = error.what();
  }
  throw FatalDeviceError(concat("a page of the memory pool could not be put back: ", reason));
}

}  // namespace

Pages::Pages(const Context& context) : context_(context) {
  properties_.device = context.id();
  const QuietErrors quiet;
  try {
    probe();
    supported_ = true;
  } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): segments serve instead.
  }
}

/// Each call can be unsupported on its own. A device that is merely full passes.
void Pages::probe() {
  const Current acl(context_);
  std::size_t granularity = 0;
  acl->aclrtMemGetAllocationGranularity(&properties_, acl::Granularity::recommended, &granularity);
  page_size_ = std::max(page_size_, granularity);
  const std::uintptr_t base = reserve(page_size_);
  if (base == 0) return;  // The pool takes segments whenever it gets no addresses.
  try {
    if (map_new_page(base)) acl->aclrtFreePhysical(detach(base));
  } catch (...) {
    unreserve(base, page_size_);
    throw;
  }
  unreserve(base, page_size_);
}

std::uintptr_t Pages::reserve(std::size_t bytes) {
  const Current acl(context_);
  void* base = nullptr;
  const acl::Result result =
      acl->aclrtReserveMemAddress.attempt(&base, bytes, 0, nullptr, acl::kReserveHugePages);
  if (result == acl::Result::success) return address_of(base).flat();
  // A size beyond the address space may be called a bad argument.
  if (result != acl::Result::out_of_memory && result != acl::Result::bad_argument) {
    acl::throw_failure(acl->aclrtReserveMemAddress.name, result);
  }
  acl::tolerate(result);
  return 0;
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
  try {
    while (moved < bytes && move_page(from + moved, to + moved)) moved += page_size_;
  } catch (...) {
    for (std::size_t back = 0; back < moved; back += page_size_) {
      undo([&] { return move_page(to + back, from + back); });
    }
    throw;
  }
  return moved;
}

void Pages::unmap(std::uintptr_t address, std::size_t bytes) noexcept {
  for (std::size_t done = 0; done < bytes; done += page_size_) {
    clean_up(context_, [&](const acl::Api& api) { api.aclrtFreePhysical(detach(address + done)); });
  }
}

bool Pages::map_new_page(std::uintptr_t address) {
  const acl::Api& api = acl::api();
  acl::PhysicalHandle handle = nullptr;
  if (!acl::fits(api.aclrtMallocPhysical, &handle, page_size_, &properties_, 0)) return false;
  try {
    if (attach(address, handle)) return true;
  } catch (...) {
    acl::tolerate(api.aclrtFreePhysical.attempt(handle));
    throw;
  }
  api.aclrtFreePhysical(handle);
  return false;
}

bool Pages::move_page(std::uintptr_t from, std::uintptr_t to) {
  // ACL does not promise that a handle can be at two addresses, so the old one goes first.
  const acl::PhysicalHandle handle = detach(from);
  const auto put_back = [&] { return attach(from, handle); };
  try {
    if (attach(to, handle)) return true;
  } catch (...) {
    undo(put_back);
    throw;
  }
  undo(put_back);
  return false;
}

bool Pages::attach(std::uintptr_t address, acl::PhysicalHandle handle) {
  if (!acl::fits(acl::api().aclrtMapMem, acl::pointer(address), page_size_, 0, handle, 0)) {
    return false;
  }
  const std::lock_guard lock(mutex_);
  handles_[address] = handle;
  return true;
}

acl::PhysicalHandle Pages::detach(std::uintptr_t address) {
  acl::api().aclrtUnmapMem(acl::pointer(address));
  const std::lock_guard lock(mutex_);
  return handles_.extract(address).mapped();
}

}  // namespace devhal::detail::ascend
