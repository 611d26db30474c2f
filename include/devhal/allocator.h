#pragma once

#include <cstddef>
#include <memory_resource>

#include "devhal/device.h"
#include "devhal/export.h"
#include "devhal/stream.h"

// The pools as plain pointers, for code that orders its own work. Any thread may call.

namespace devhal {

/// Memory of the stream's device, for work that is queued on `stream` from now on. Earlier work of
/// that stream may still be using it, so the host and other streams must wait for `stream` first.
/// It is aligned to 256 bytes, and null if `bytes` is 0. The call waits only when the pool is far
/// ahead of its streams or nearly full.
///
/// Throws OutOfMemoryError; ValueError if the device's memory has no addresses, as on OpenCL; and
/// DeviceError if the stream is being captured into a graph.
[[nodiscard]] DEVHAL_API void* allocate(std::size_t bytes, const Stream& stream);

/// Frees the memory after the work that is queued on `stream` so far, and does not wait. Ignores
/// null. The stream may be any device's.
///
/// Throws ValueError, and changes nothing, if the pointer is not from `allocate` or has been freed.
/// A stale pointer whose address has been handed out again cannot be told from the new one.
DEVHAL_API void deallocate(void* pointer, const Stream& stream);

/// Says that `stream` uses the memory too: `deallocate` then also frees it after the work that is
/// queued there by that time. It treats null and wrong pointers as `deallocate` does.
///
/// A borrowed stream's owner may destroy it before the free, so the free does not touch it.
/// Instead, once 1 MiB of frees wait for that stream, the next `allocate` or `record_stream` that
/// names it records one event there. Until then the memory serves only that stream, unless the pool
/// waits for the whole device.
DEVHAL_API void record_stream(void* pointer, const Stream& stream);

/// The pool of a host device, for the standard containers. The memory is ready at once, and belongs
/// to no stream. Any thread may use the resource, which is never destroyed.
///
/// Objects of up to 1 KiB are rounded up to 16 bytes, and share a block of 16 KiB with others of
/// their size. The block returns to the pool with its last object.
///
/// Throws ValueError for an accelerator. The resource throws `std::bad_alloc`, with the pool's
/// message, when it runs out, and ValueError for a pointer that is not from it or has been freed.
DEVHAL_API std::pmr::memory_resource* memory_resource(Device device = Device());

}  // namespace devhal
