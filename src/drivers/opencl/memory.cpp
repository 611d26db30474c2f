#include "drivers/opencl/memory.h"

#include "base/text.h"
#include "drivers/cpu/memory/system.h"
#include "drivers/opencl/events.h"

namespace devhal::detail::opencl {
namespace {

/// False if the call failed for lack of memory.
bool fitted(const char* call, cl::Result result) {
  if (result == cl::Result::success) return true;
  if (cl::is_lack_of_memory(result) || result == cl::Result::invalid_buffer_size) return false;
  cl::throw_failure(call, result);
}

/// Waits for a command that is a buffer's first use. False if there was no memory for it.
bool fitted(const char* call, cl::Result queued, Event& event) {
  if (!fitted(call, queued)) return false;
  poll_until([&] { return event.status() <= 0; });
  return fitted(call, cl::Result{event.status()}) && event.poll();
}

/// Null if there is not enough memory.
cl::Owned<cl::Memory> create_buffer(const Context& context, cl::Flags flags, std::size_t bytes) {
  if (bytes > context.device().largest_buffer) return nullptr;
  cl::Result result{};
  cl::Owned<cl::Memory> buffer(cl::Calls()->clCreateBuffer.attempt(
      context.handle(), cl::kReadWrite | flags, bytes, nullptr, &result));
  return fitted("clCreateBuffer", result) ? std::move(buffer) : nullptr;
}

/// Drivers put off finding a buffer's memory until its first use, when the pool could no longer
/// answer a shortage by releasing its cache.
bool commit(const Context& context, cl::Memory buffer) {
  static constexpr std::byte kZero{};
  cl::Result result{};
  const auto event = Event::of(context.service_queue(), [&](const cl::Calls& cl, cl::Event* made) {
    result = cl->clEnqueueWriteBuffer.attempt(context.service_queue(), buffer, 0, 0, 1, &kZero, 0,
                                              nullptr, made);
  });
  return fitted("clEnqueueWriteBuffer", result, *event);
}

}  // namespace

MemoryInfo DeviceMemory::info() {
  MemoryInfo info;
  info.total = context_.device().properties.total_memory;
  info.free = info.total - std::min<std::size_t>(info.total, taken_);
  return info;
}

std::uintptr_t DeviceMemory::allocate(std::size_t bytes) {
  if (bytes > info().free) return 0;  // Some drivers would page buffers in and out instead.
  // A CPU's driver allocates host memory at once if asked; PoCL aborts if it fails to do so later.
  const bool on_host = context_.device().is_cpu;
  cl::Owned<cl::Memory> buffer =
      create_buffer(context_, on_host ? cl::kAllocateHostMemory : 0, bytes);
  if (!buffer || (!on_host && !commit(context_, buffer.get()))) return 0;
  const std::lock_guard lock(mutex_);
  sub_buffers_.try_emplace(buffer.get());
  taken_ += bytes;
  return reinterpret_cast<std::uintptr_t>(buffer.release());
}

void DeviceMemory::release(std::uintptr_t handle, std::size_t bytes) noexcept {
  if (cl::spoiled_by_fork()) return;  // A thread that is gone may hold the lock.
  const cl::Owned<cl::Memory> buffer(buffer_of({handle, 0}));
  std::unique_lock lock(mutex_);
  const auto dropped = sub_buffers_.extract(buffer.get());
  lock.unlock();
  taken_ -= bytes;
}

DeviceMemory::SubBuffer DeviceMemory::sub_buffer(cl::Memory buffer, cl::BufferRegion region) {
  constexpr std::size_t kMostKept = 64;
  const cl::Calls cl;
  const std::pair key(region.origin, region.size);
  std::unique_lock lock(mutex_);
  const auto ours = sub_buffers_.find(buffer);
  auto* const kept = ours != sub_buffers_.end() ? &ours->second : nullptr;
  if (kept != nullptr && kept->contains(key)) return kept->at(key);
  lock.unlock();  // No call to the driver, which may stall, is made under it.

  SubBuffer made(cl->clCreateSubBuffer(buffer, cl::kReadWrite, cl::kByRegion, &region),
                 cl::Release());
  if (kept == nullptr) return made;
  std::remove_pointer_t<decltype(kept)> dropped;
  const std::lock_guard relocked(mutex_);
  if (kept->size() >= kMostKept) dropped.swap(*kept);
  kept->try_emplace(key, made);
  return made;
}

Address DeviceMemory::admit(Address foreign, std::size_t bytes) {
  const cl::Calls cl;
  const cl::Memory buffer = buffer_of(foreign);
  cl::Uint type = 0;
  if (context_.is_object(foreign.handle)) {
    cl->clGetMemObjectInfo.attempt(buffer, cl::kMemoryType, sizeof type, &type, nullptr);
  }
  if (type != cl::kTypeBuffer || cl::ask<cl::Context>(cl->clGetMemObjectInfo, buffer,
                                                      cl::kMemoryContext) != context_.handle()) {
    throw ValueError(concat("from_dlpack: the memory is not a buffer of the context of opencl:",
                            context_.id(), "; make it in the context of a stream's native_handle"));
  }
  const auto size = cl::ask<cl::Size>(cl->clGetMemObjectInfo, buffer, cl::kMemorySize);
  if (foreign.offset > size || bytes > size - foreign.offset) {
    throw ValueError(concat("from_dlpack: ", bytes, " bytes at offset ",
                            static_cast<std::int64_t>(foreign.offset),
                            " are not within a buffer of ", size));
  }
  constexpr cl::Flags kHarmless =
      cl::kReadWrite | cl::kUseHostMemory | cl::kAllocateHostMemory | cl::kCopyHostMemory;
  if ((cl::ask<cl::Flags>(cl->clGetMemObjectInfo, buffer, cl::kMemoryFlags) & ~kHarmless) != 0) {
    throw ValueError(
        "from_dlpack: the buffer's flags restrict its use; make it with CL_MEM_READ_WRITE");
  }
  const auto parent = cl::ask<cl::Memory>(cl->clGetMemObjectInfo, buffer, cl::kMemoryParent);
  if (parent == nullptr) return foreign;
  return {reinterpret_cast<std::uintptr_t>(parent),
          foreign.offset + cl::ask<cl::Size>(cl->clGetMemObjectInfo, buffer, cl::kMemoryOffset)};
}

MemoryInfo PinnedMemory::info() { return cpu::system_memory(); }

std::uintptr_t PinnedMemory::allocate(std::size_t bytes) {
  if (bytes > info().total) return 0;
  const std::size_t size = bytes + kAlignment;
  cl::Owned<cl::Memory> buffer = create_buffer(context_, cl::kAllocateHostMemory, size);
  if (!buffer) return 0;
  void* start = nullptr;
  cl::Result result{};
  const cl::Queue queue = context_.service_queue();
  const auto mapped = Event::of(queue, [&](const cl::Calls& cl, cl::Event* made) {
    start = cl->clEnqueueMapBuffer.attempt(queue, buffer.get(), 0, cl::kMapRead | cl::kMapWrite, 0,
                                           size, 0, nullptr, made, &result);
  });
  if (!fitted("clEnqueueMapBuffer", result, *mapped)) return 0;
  const std::uintptr_t handle = (address_of(start).flat() | (kAlignment - 1)) + 1;
  const std::lock_guard lock(mutex_);
  mappings_.emplace(handle, Mapping{std::move(buffer), start});
  return handle;
}

void PinnedMemory::release(std::uintptr_t handle, std::size_t) noexcept {
  ignoring_errors([&] {
    const cl::Calls cl;
    std::unique_lock lock(mutex_);
    const auto entry = mappings_.extract(handle);
    lock.unlock();
    const Mapping& mapping = entry.mapped();
    cl->clEnqueueUnmapMemObject(context_.service_queue(), mapping.buffer.get(), mapping.start, 0,
                                nullptr, nullptr);
    cl->clFlush(context_.service_queue());
  });
}

}  // namespace devhal::detail::opencl
