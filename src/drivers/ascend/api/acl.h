#pragma once

#include <cstddef>
#include <cstdint>

#include "drivers/common/library.h"

// The part of AscendCL that we use. It is declared here, so that building needs no CANN.

namespace devhal::detail::ascend::acl {

enum class Result : std::int32_t {
  success = 0,
  repeat_initialize = 100002,
  bad_argument = 107000,
  no_context = 107002,
  task_timeout = 107020,
  device_aborted = 107022,
  stream_aborted = 107023,
  unsupported = 207000,
  out_of_memory = 207001,
  no_device = 207004,
  out_of_events = 207007,
  out_of_streams = 207008,
  lost_heartbeat = 507010,
  model_failed = 507011,
  dma_failed = 507013,
  ai_cpu_exception = 507018,
  vector_core_timeout = 507034,
  vector_core_trap = 507036,
  ai_core_bad_read = 507042,
  vector_core_bad_write = 507045,
  scheduler_timeout = 507048,
  scheduler_trap = 507050,
  memory_fault = 507053,
  remote_fault = 507057,
  no_kernel = 561003,
  no_opp_path = 561107,
  no_kernel_package = 561112,
};

using Context = struct OpaqueContext*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;
using PhysicalHandle = struct OpaquePhysical*;

enum class CopyKind : std::uint32_t { host_to_device = 1, device_to_host = 2, on_device = 3 };
enum class StreamStatus : std::uint32_t { complete = 0, not_ready = 1 };
enum class EventStatus : std::uint32_t { not_ready = 0, complete = 1 };
enum class MemoryKind : std::uint32_t { hbm = 1, hbm_huge = 4 };
enum class Policy : std::uint32_t { huge_first = 0 };
enum class Granularity : std::uint32_t { recommended = 1 };
enum class EventKind : std::uint32_t { waitable = 1, progress = 2, timed = 8 };

inline constexpr std::uint32_t kStreamFastLaunch = 1;
inline constexpr std::uint64_t kStopOnFailure = 1;
inline constexpr std::uint64_t kReserveHugePages = 1;
/// Of the ends of an asynchronous copy, and of a tensor's storage.
inline constexpr std::size_t kAlignment = 64;

struct PhysicalProperties {
  std::uint32_t handle_type = 0;
  std::uint32_t allocation_type = 0;
  MemoryKind kind = MemoryKind::hbm_huge;
  std::uint32_t device = 0;
  std::uint32_t location_type = 1;  ///< A device.
  std::uint64_t reserved = 0;
};
static_assert(sizeof(PhysicalProperties) == 32);

#define DEVHAL_ACL_FUNCTIONS(X)                                                                  \
  X(aclInit, const char*)                                                                        \
  X(aclrtGetDeviceCount, std::uint32_t*)                                                         \
  X(aclrtSetDevice, std::int32_t)                                                                \
  X(aclrtGetCurrentContext, Context*)                                                            \
  X(aclrtSetCurrentContext, Context)                                                             \
  X(aclrtDeviceCanAccessPeer, std::int32_t*, std::int32_t, std::int32_t)                         \
  X(aclrtDeviceEnablePeerAccess, std::int32_t, std::uint32_t)                                    \
  X(aclrtCreateStreamWithConfig, Stream*, std::uint32_t, std::uint32_t)                          \
  X(aclrtSetStreamFailureMode, Stream, std::uint64_t)                                            \
  X(aclrtDestroyStream, Stream)                                                                  \
  X(aclrtSynchronizeDevice, void)                                                                \
  X(aclrtStreamQuery, Stream, StreamStatus*)                                                     \
  X(aclrtStreamWaitEvent, Stream, Event)                                                         \
  X(aclrtCreateEventExWithFlag, Event*, EventKind)                                               \
  X(aclrtDestroyEvent, Event)                                                                    \
  X(aclrtRecordEvent, Event, Stream)                                                             \
  X(aclrtQueryEventStatus, Event, EventStatus*)                                                  \
  X(aclrtEventGetTimestamp, Event, std::uint64_t*)                                               \
  X(aclrtGetMemInfo, MemoryKind, std::size_t*, std::size_t*)                                     \
  X(aclrtMalloc, void**, std::size_t, Policy)                                                    \
  X(aclrtFree, void*)                                                                            \
  X(aclrtMallocHost, void**, std::size_t)                                                        \
  X(aclrtFreeHost, void*)                                                                        \
  X(aclrtMemcpy, void*, std::size_t, const void*, std::size_t, CopyKind)                         \
  X(aclrtMemcpyAsync, void*, std::size_t, const void*, std::size_t, CopyKind, Stream)            \
  X(aclrtMemGetAllocationGranularity, PhysicalProperties*, Granularity, std::size_t*)            \
  X(aclrtReserveMemAddress, void**, std::size_t, std::size_t, void*, std::uint64_t)              \
  X(aclrtReleaseMemAddress, void*)                                                               \
  X(aclrtMallocPhysical, PhysicalHandle*, std::size_t, const PhysicalProperties*, std::uint64_t) \
  X(aclrtFreePhysical, PhysicalHandle)                                                           \
  X(aclrtMapMem, void*, std::size_t, std::size_t, PhysicalHandle, std::uint64_t)                 \
  X(aclrtUnmapMem, void*)

struct Api {
  DEVHAL_ACL_FUNCTIONS(DEVHAL_DECLARE_FUNCTION)
  // These two give text or null, not a status.
  Function<const char*()> aclGetRecentErrMsg{"aclGetRecentErrMsg"};
  Function<const char*()> aclrtGetSocName{"aclrtGetSocName"};
  std::string folder;  ///< Where the library is, with a final slash.
};

/// Loads the library without initializing it. Throws DeviceError if it is missing or old.
const Api& api();

/// Throws FatalDeviceError if the device is beyond use, OutOfMemoryError if it is full, and
/// otherwise DeviceError.
[[noreturn]] void throw_failure(const char* call, Result result);

/// Whether a call succeeded. If not, drops CANN's message, which would turn up in the next error.
bool tolerate(Result result);

/// Makes a call that may run out of memory. Returns false if it did; throws on any other failure.
template <class... Parameters>
bool fits(const Function<Result(Parameters...)>& function,
          std::type_identity_t<Parameters>... arguments) {
  return succeeds<Result::out_of_memory>(function, arguments...) || tolerate(Result::out_of_memory);
}

inline void* pointer(std::uintptr_t address) { return reinterpret_cast<void*>(address); }

}  // namespace devhal::detail::ascend::acl
