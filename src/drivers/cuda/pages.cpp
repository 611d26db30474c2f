#include "drivers/cuda/pages.h"

#include <algorithm>

namespace devhal::detail::cuda {
namespace {

// NOLINTNEXTLINE(bugprone-exception-escape): `api` throws only until it has loaded.
void release(const std::vector<cu::MemoryHandle>& handles) noexcept {
  for (const cu::MemoryHandle handle : handles) cu::api().cuMemRelease.attempt(handle);
}

}  // namespace

Pages::Pages(const Context& context)
    : context_(context), properties_(context.allocation_properties()) {
  access_.push_back({.location = properties_.location});
  if (context.attribute(cu::Attribute::virtual_memory) == 0) return;
  const Current cuda(context);
  std::size_t granularity = 0;
  supported_ = cuda->cuMemGetAllocationGranularity.attempt(
                   &granularity, &properties_, cu::Granularity::minimum) == cu::Result::success;
  page_size_ = std::max(page_size_, granularity);
}

bool Pages::share_with(cu::Device peer) {
  const CurrentBesideCapture cuda(context_);
  const std::lock_guard lock(access_mutex_);
  const cu::AccessDescription access{.location = {.id = peer}};
  // Page by page, since neighbours may belong to different reservations.
  for (const auto& [address, handle] : table_) {
    if (!cu::granted(cuda->cuMemSetAccess, address, page_size_, &access, 1)) return false;
  }
  access_.push_back(access);
  return true;
}

std::uintptr_t Pages::reserve(std::size_t bytes) {
  const CurrentBesideCapture cuda(context_);
  cu::Pointer base = 0;
  return cu::granted(cuda->cuMemAddressReserve, &base, bytes, page_size_, 0, 0) ? base : 0;
}

void Pages::unreserve(std::uintptr_t base, std::size_t bytes) noexcept {
  clean_up(context_, [&](const cu::Api& api) { api.cuMemAddressFree(base, bytes); });
}

bool Pages::map(std::uintptr_t address, std::size_t bytes) {
  const CurrentBesideCapture cuda(context_);
  const std::shared_lock lock(access_mutex_);
  Handles handles;
  handles.reserve(bytes / page_size_);
  bool mapped = false;
  try {
    bool created = true;
    while (created && handles.size() < bytes / page_size_) {
      cu::MemoryHandle handle = 0;
      created =
          cu::succeeds<cu::kNoMemory>(cuda->cuMemCreate, &handle, page_size_, &properties_, 0);
      if (created) handles.push_back(handle);
    }
    mapped = created && attach(address, handles);
  } catch (...) {
    release(handles);
    throw;
  }
  mapped ? remember(address, handles) : release(handles);
  return mapped;
}

std::size_t Pages::move(std::uintptr_t from, std::uintptr_t to, std::size_t bytes) {
  const CurrentBesideCapture cuda(context_);
  const std::shared_lock lock(access_mutex_);
  // A handle may be mapped twice, so the old mapping stays until the new one is sure.
  const Handles handles = forget(from, bytes);
  bool moved = false;
  try {
    moved = attach(to, handles);
  } catch (...) {
    remember(from, handles);
    throw;
  }
  if (moved) detach(from, handles.size());
  remember(moved ? to : from, handles);
  return moved ? bytes : 0;
}

void Pages::unmap(std::uintptr_t address, std::size_t bytes) noexcept {
  clean_up(context_, [&](const cu::Api&) {
    const std::shared_lock lock(access_mutex_);
    const Handles handles = forget(address, bytes);
    detach(address, handles.size());
    release(handles);
  });
}

bool Pages::attach(std::uintptr_t address, const Handles& handles) {
  const cu::Api& api = cu::api();
  std::size_t mapped = 0;
  try {
    while (mapped < handles.size() &&
           cu::succeeds<cu::kNoMemory>(api.cuMemMap, address + mapped * page_size_, page_size_, 0,
                                       handles[mapped], 0)) {
      ++mapped;
    }
    if (mapped == handles.size() &&
        cu::succeeds<cu::kNoMemory>(api.cuMemSetAccess, address, mapped * page_size_,
                                    access_.data(), access_.size())) {
      return true;
    }
  } catch (...) {
    detach(address, mapped);
    throw;
  }
  detach(address, mapped);
  return false;
}

// NOLINTNEXTLINE(bugprone-exception-escape): `api` throws only until it has loaded.
void Pages::detach(std::uintptr_t address, std::size_t pages) noexcept {
  for (std::size_t i = 0; i < pages; ++i) {
    cu::api().cuMemUnmap.attempt(address + i * page_size_, page_size_);
  }
}

void Pages::remember(std::uintptr_t address, const Handles& handles) {
  const std::lock_guard lock(table_mutex_);
  for (std::size_t i = 0; i < handles.size(); ++i) table_[address + i * page_size_] = handles[i];
}

Pages::Handles Pages::forget(std::uintptr_t address, std::size_t bytes) {
  const std::lock_guard lock(table_mutex_);
  const auto first = table_.lower_bound(address);
  const auto last = table_.lower_bound(address + bytes);
  Handles handles;
  for (auto page = first; page != last; ++page) handles.push_back(page->second);
  table_.erase(first, last);
  return handles;
}

}  // namespace devhal::detail::cuda
