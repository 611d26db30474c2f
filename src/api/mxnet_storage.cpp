#include <sstream>
#include <utility>

#include "api/raw_memory.h"
#include "base/text.h"
#include "devhal/mxnet/storage.h"
#include "runtime/internals.h"
#include "runtime/registry.h"
#include "runtime/selection.h"
#include "sharing/sharing.h"
#include "stream/stream_state.h"
#include "stream/work.h"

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

/// Passes on the block that was found for a handle, or throws if there is none.
BlockRef require_live(const char* call, const Storage::Handle& handle, BlockRef block) {
  if (block.get() != nullptr) return block;
  throw ValueError(concat(call, ": ", text_of(handle.dptr), " on ", text_of(handle.ctx),
                          " is not live: it was freed already, or did not come from Alloc"));
}

/// New memory or, if the handle has another process's two numbers, that process's.
Buffer shared_buffer(Storage::Handle& handle, Device device) {
  if (handle.shared_pid != -1 || handle.shared_id != -1) {
    DeviceState& state = open_device(device);
    return Internals::buffer(receive_shared({handle.shared_pid, handle.shared_id}, handle.size,
                                            state, &selected_state(state)));
  }
  Buffer buffer(handle.size, device);
  const BlockName block_name = block_name_of(*Internals::block(buffer).get());
  handle.shared_pid = block_name.ledger;
  handle.shared_id = block_name.id;
  return buffer;
}

/// Leaves failures for the program's own waits to report, since frees run in destructors.
void wait_for(DeviceState& memory) {
  for (DeviceState* device : open_devices()) {
    // Any device may be copying pinned memory.
    if (device != &memory && &memory.compute() == &memory) continue;
    for (StreamState* stream : streams_of(*device).all()) stream->await(stream->own_frontier().seq);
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
    const Device device = device_of("Storage::Alloc", handle->ctx);
    Buffer buffer = handle->ctx.dev_type == Context::kCPUShared ? shared_buffer(*handle, device)
                                                                : Buffer(handle->size, device);
    void* const address = buffer.data();
    raw::add(this, address, Internals::take_block(buffer));
    handle->dptr = address;
  }

  void SharedIncrementRefCount(Handle handle) override {
    constexpr const char* kCall = "Storage::SharedIncrementRefCount";
    const BlockRef live = handle.dptr != nullptr
                              ? require_live(kCall, handle, raw::find(this, handle.dptr))
                              : BlockRef();
    Allocation* block = live.get();
    if (block != nullptr ? !block->owner->shares() : handle.ctx.dev_type != Context::kCPUShared) {
      throw ValueError(concat(kCall, ": ", text_of(handle.ctx), " is not shared memory"));
    }
    if (block == nullptr) return;
    finish_uses(kCall, make_use(block, 0, block->bytes, Access::read));
    send_shared(*block);
  }

  void Free(Handle handle) override {
    if (handle.dptr != nullptr)
      require_live("Storage::Free", handle, raw::remove(this, handle.dptr));
  }

  void DirectFree(Handle handle) override {
    if (handle.dptr == nullptr) return;
    BlockRef live = require_live("Storage::DirectFree", handle, raw::remove(this, handle.dptr));
    const Allocation& block = *live.get();
    DeviceState& device = devhal::detail::device_of(block);
    const Address address = block.address;
    const std::size_t bytes = block.bytes;
    const bool shared = block.owner->shares();
    live = {};
    wait_for(device);
    if (shared) collect_shared();
    device.pool().release(address, bytes);
  }

  void ReleaseAll(Context ctx) override {
    devhal::empty_cache(device_of("Storage::ReleaseAll", ctx));
  }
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
