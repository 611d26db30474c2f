#include "devhal/allocator.h"

#include "api/raw_memory.h"
#include "base/text.h"
#include "runtime/blocks.h"
#include "runtime/exports.h"
#include "runtime/native_memory.h"

namespace devhal {

using namespace detail;

namespace {

[[noreturn]] void refuse_pointer(const char* call, const void* pointer) {
  throw ValueError(concat(call, ": ", hexadecimal(reinterpret_cast<std::uintptr_t>(pointer)),
                          " is not live: it was freed already, or did not come from allocate"));
}

/// A graph would go on using the memory long after its free.
void refuse_capture(StreamState& stream) {
  if (!stream.device().call_driver([&] { return stream.queue().captured(); })) return;
  throw DeviceError(concat("allocate: ", stream.label(), " is being captured into a CUDA graph, ",
                           "which cannot keep the pool's memory; allocate before the capture"));
}

/// Whether the driver has yet to be given some work that uses the block. Native work would overtake
/// that.
bool has_unissued_use(const Allocation& block, const StreamState& stream) {
  bool found = false;
  block.history.visit(kAllBytes, [&](const History::Entry& use) {
    found = found || (use.point.timeline == &stream && use.point.seq > stream.issued());
  });
  return found;
}

}  // namespace

void* allocate(std::size_t bytes, const Stream& stream) {
  StreamState& state = Internals::state(stream);
  DeviceState& device = state.device();
  if (is_opaque(device)) {
    throw ValueError(concat("allocate: the memory of ", device.device().str(),
                            " has no addresses; use a Buffer and its native_memory()"));
  }
  if (bytes == 0) return nullptr;
  if (state.borrowed()) {
    refuse_capture(state);
    state.mark_frees();
  }
  BlockRef block = detail::allocate(device, bytes, state, Readiness::on_stream, Client::pointer);
  if (!state.synchronous() && has_unissued_use(*block.get(), state)) {
    block = {};
    block = detail::allocate(device, bytes, state, Readiness::now, Client::pointer);
  }
  void* const pointer = block.get()->address.pointer();
  raw::add(&raw::kStreamOrdered, pointer, std::move(block));
  return pointer;
}

void deallocate(void* pointer, const Stream& stream) {
  if (pointer == nullptr) return;
  const BlockRef block = raw::remove(&raw::kStreamOrdered, pointer);
  if (block.get() == nullptr) refuse_pointer("deallocate", pointer);
  const Point point = Internals::state(stream).frontier_for_release(true);
  if (point.complete()) return;
  fence_use(make_use(block.get(), 0, block.get()->bytes, Access::write), stream, point);
}

void record_stream(void* pointer, const Stream& stream) {
  if (pointer != nullptr && !raw::record_stream(pointer, stream)) {
    refuse_pointer("record_stream", pointer);
  }
}

}  // namespace devhal
