#include "drivers/cuda/memory.h"

#include "drivers/cpu/memory/system.h"

namespace devhal::detail::cuda {

MemoryInfo DeviceMemory::info() {
  const CurrentBesideCapture cuda(context_);
  MemoryInfo info;
  cuda->cuMemGetInfo_v2(&info.free, &info.total);
  return info;
}

std::uintptr_t DeviceMemory::allocate(std::size_t bytes) {
  if (bytes > context_.properties().total_memory) return 0;
  const CurrentBesideCapture cuda(context_);
  cu::Pointer address = 0;
  return cu::succeeds<cu::kNoMemory>(cuda->cuMemAlloc_v2, &address, bytes) ? address : 0;
}

void DeviceMemory::release(std::uintptr_t handle, std::size_t) noexcept {
  clean_up(context_, [&](const cu::Api& api) { api.cuMemFree_v2(handle); });
}

void DeviceMemory::share_with(const Context& peer) {
  // Held throughout, so that no other stream copies while only some pages can be reached.
  const std::lock_guard lock(peers_mutex_);
  if (peers_.contains(peer.id())) return;
  const CurrentBesideCapture cuda(peer);
  int reachable = 0;
  cuda->cuDeviceCanAccessPeer(&reachable, peer.device(), context_.device());
  if (reachable != 0 && (!pages_.supported() || pages_.share_with(peer.device()))) {
    // This covers plain allocations only. It fails if someone else has done it already.
    cu::granted(cuda->cuCtxEnablePeerAccess, context_.handle(), 0);
  }
  peers_.insert(peer.id());
}

MemoryInfo PinnedMemory::info() { return cpu::system_memory(); }

std::uintptr_t PinnedMemory::allocate(std::size_t bytes) {
  if (bytes > info().total) return 0;  // CUDA would lock pages until the system ran out.
  const CurrentBesideCapture cuda(context_);
  void* address = nullptr;
  const bool allocated =
      cu::succeeds<cu::kNoMemory>(cuda->cuMemHostAlloc, &address, bytes, cu::kHostAllocPortable);
  return allocated ? reinterpret_cast<std::uintptr_t>(address) : 0;
}

void PinnedMemory::release(std::uintptr_t handle, std::size_t) noexcept {
  clean_up(context_,
           [&](const cu::Api& api) { api.cuMemFreeHost(reinterpret_cast<void*>(handle)); });
}

}  // namespace devhal::detail::cuda
