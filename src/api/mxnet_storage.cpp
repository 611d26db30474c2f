#include <array>
#include <sstream>
#include <utility>

#include "api/buffer_table.h"
#include "core/text.h"
#include "devhal/mxnet/storage.h"
#include "runtime/internals.h"
#include "runtime/registry.h"
#include "runtime/stream_state.h"

namespace mxnet {
namespace {

using namespace devhal::detail;
using devhal::Buffer;
using devhal::Device;
using devhal::ValueError;

template <class Value>
std::string text_of(const Value& value) {
  std::ostringstream text;
  text << value;
  return text.str();
}

Device device_of(const char* call, Context ctx) {
  const Context::DeviceType kind = ctx.dev_mask();
  if ((kind != Context::kCPU && kind != Context::kGPU) || ctx.dev_id < 0) {
    throw ValueError(concat(call, ": ", text_of(ctx), " is not a device"));
  }
  return {static_cast<devhal::DeviceType>(ctx.dev_type), ctx.dev_id};
}

/// The buffers behind the handles that are out, by address. In shards, so that threads rarely meet.
class LiveBuffers {
 public:
  void add(const void* address, Buffer&& buffer) {
    Shard& shard = shard_of(address);
    const std::lock_guard guard(shard.lock);
    shard.buffers.insert(address, std::move(buffer));
  }

  Buffer remove(const char* call, const Storage::Handle& handle) {
    Shard& shard = shard_of(handle.dptr);
    std::unique_lock guard(shard.lock);
    Buffer buffer = shard.buffers.extract(handle.dptr);
    guard.unlock();
    if (Internals::block(buffer).get() != nullptr) return buffer;
    throw ValueError(concat(call, ": ", text_of(handle.dptr), " on ", text_of(handle.ctx),
                            " is not live: it was freed already, or did not come from Alloc"));
  }

 private:
  struct alignas(kCacheLine) Shard {
    SpinLock lock;
    BufferTable buffers;
  };

  /// By region, since threads that contend get address ranges of their own.
  Shard& shard_of(const void* address) {
    return shards_[(reinterpret_cast<std::uintptr_t>(address) >> 28) % shards_.size()];
  }

  std::array<Shard, 61> shards_;
};

/// Leaves failures for the program's own waits to report, since frees run in destructors.
void wait_for(DeviceState& memory) {
  for (DeviceState* device : open_devices()) {
    // Any device may be copying pinned memory.
    if (device != &memory && &memory.compute() == &memory) continue;
    for (StreamState* stream : device->streams()) {
      stream->await((stream->borrowed() ? latest(*stream) : stream->frontier()).seq);
    }
  }
}

class PooledStorage final : public Storage {
 public:
  void Alloc(Handle* handle) override {
    if (handle == nullptr) throw ValueError("Storage::Alloc: the handle is null");
    if (handle->size == 0) {
      handle->dptr = nullptr;
      return;
    }
    Buffer buffer(handle->size, device_of("Storage::Alloc", handle->ctx));
    void* const address = buffer.data();
    live_.add(address, std::move(buffer));
    handle->dptr = address;
  }

  void SharedIncrementRefCount(Handle handle) override {
    throw ValueError(concat("Storage::SharedIncrementRefCount: ", text_of(handle.ctx),
                            handle.ctx.dev_type == Context::kCPUShared
                                ? " is not available: this build has no shared memory"
                                : " is not shared memory"));
  }

  void Free(Handle handle) override {
    if (handle.dptr != nullptr) live_.remove("Storage::Free", handle);
  }

  void DirectFree(Handle handle) override {
    if (handle.dptr == nullptr) return;
    Buffer buffer = live_.remove("Storage::DirectFree", handle);
    const Allocation& block = *Internals::block(buffer).get();
    DeviceState& device = *block.device;
    const Address address = block.address;
    const std::size_t bytes = block.bytes;
    buffer = Buffer();
    wait_for(device);
    device.pool().release(address, bytes);
  }

  void ReleaseAll(Context ctx) override {
    devhal::empty_cache(device_of("Storage::ReleaseAll", ctx));
  }

 private:
  LiveBuffers live_;
};

/// Never destroyed, so that static destructors may free in any order.
const std::shared_ptr<Storage>& instance() {
  static const auto* const storage = new std::shared_ptr<Storage>(new PooledStorage);
  return *storage;
}

}  // namespace

std::mutex& Storage::GetMutex(Context::DeviceType dev) {
  return growth_mutex(static_cast<devhal::DeviceType>(dev));
}

Storage* Storage::Get() { return instance().get(); }

std::shared_ptr<Storage> Storage::_GetSharedRef() { return instance(); }

}  // namespace mxnet
