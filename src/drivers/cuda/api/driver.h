#pragma once

#include <cstddef>
#include <type_traits>

#include "drivers/common/library.h"

// The part of NVIDIA's driver API that we use. The headers of this folder are declared by hand, so
// that building needs no toolkit; a test checks them against NVIDIA's at compile time.

namespace devhal::detail::cuda::cu {

enum class Result : unsigned {
  success = 0,
  out_of_memory = 2,
  not_initialized = 3,
  stub_library = 34,
  device_unavailable = 46,
  no_device = 100,
  ecc_uncorrectable = 214,
  nvlink_uncorrectable = 220,
  unsupported_ptx_version = 222,
  contained = 226,
  not_ready = 600,
  illegal_address = 700,
  launch_timeout = 702,
  context_is_destroyed = 709,
  failed_assert = 710,
  hardware_stack_error = 714,
  illegal_instruction = 715,
  misaligned_address = 716,
  invalid_address_space = 717,
  invalid_pc = 718,
  launch_failed = 719,
  tensor_memory_leak = 721,
  system_not_ready = 802,
  system_driver_mismatch = 803,
  compat_not_supported = 804,
  mps_client_terminated = 810,
  stream_capture_unsupported = 900,
  stream_capture_implicit = 906,
  external_device = 911,
};

enum class Attribute : unsigned {
  warp_size = 10,
  multiprocessor_count = 16,
  integrated = 18,
  capability_major = 75,
  capability_minor = 76,
  multi_gpu_board = 84,
  virtual_memory = 102,
  file_descriptors = 103,
  rdma_with_virtual_memory = 110,
};

enum class CaptureStatus : unsigned { none = 0 };
enum class CaptureMode : unsigned { relaxed = 2 };
enum class HandleType : unsigned { file_descriptor = 1 };
enum class Granularity : unsigned { minimum = 0 };

using Device = int;
using Pointer = unsigned long long;
using MemoryHandle = unsigned long long;
using Context = struct OpaqueContext*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;
using Module = struct OpaqueModule*;
using Kernel = struct OpaqueKernel*;
using Graph = struct OpaqueGraph*;
using GraphExec = struct OpaqueGraphExec*;

inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr unsigned kEventDisableTiming = 2;
inline constexpr unsigned kHostAllocPortable = 1;
inline constexpr std::size_t kLegacyStream = 1;
inline constexpr std::size_t kPerThreadStream = 2;

struct Location {
  unsigned type = 1;  ///< A device.
  int id = 0;
};

struct AllocationFlags {
  unsigned char compression = 0;
  unsigned char rdma_capable = 0;
  unsigned short usage = 0;
  unsigned char reserved[4] = {};
};

struct AllocationProperties {
  unsigned type = 1;  ///< Resident memory.
  unsigned handle_types = 0;
  Location location;
  void* win32_metadata = nullptr;
  AllocationFlags flags;
};

struct AccessDescription {
  Location location;
  unsigned flags = 3;  ///< Read and write.
};

// Each is named by its exact symbol, whose signature never changes, and is in every driver from
// CUDA 12.0 on.
#define DEVHAL_CUDA_FUNCTIONS(X)                                                                  \
  X(cuGetErrorName, Result, const char**)                                                         \
  X(cuInit, unsigned)                                                                             \
  X(cuDeviceGetCount, int*)                                                                       \
  X(cuDeviceGet, Device*, int)                                                                    \
  X(cuDeviceGetName, char*, int, Device)                                                          \
  X(cuDeviceGetAttribute, int*, Attribute, Device)                                                \
  X(cuDeviceTotalMem_v2, std::size_t*, Device)                                                    \
  X(cuDeviceCanAccessPeer, int*, Device, Device)                                                  \
  X(cuDevicePrimaryCtxRetain, Context*, Device)                                                   \
  X(cuDevicePrimaryCtxRelease_v2, Device)                                                         \
  X(cuCtxGetCurrent, Context*)                                                                    \
  X(cuCtxPushCurrent_v2, Context)                                                                 \
  X(cuCtxPopCurrent_v2, Context*)                                                                 \
  X(cuCtxGetStreamPriorityRange, int*, int*)                                                      \
  X(cuCtxEnablePeerAccess, Context, unsigned)                                                     \
  X(cuCtxSynchronize, void)                                                                       \
  X(cuThreadExchangeStreamCaptureMode, CaptureMode*)                                              \
  X(cuStreamCreateWithPriority, Stream*, unsigned, int)                                           \
  X(cuStreamDestroy_v2, Stream)                                                                   \
  X(cuStreamGetCtx, Stream, Context*)                                                             \
  X(cuStreamGetId, Stream, unsigned long long*)                                                   \
  X(cuStreamIsCapturing, Stream, CaptureStatus*)                                                  \
  X(cuStreamQuery, Stream)                                                                        \
  X(cuStreamWaitEvent, Stream, Event, unsigned)                                                   \
  X(cuEventCreate, Event*, unsigned)                                                              \
  X(cuEventDestroy_v2, Event)                                                                     \
  X(cuEventRecord, Event, Stream)                                                                 \
  X(cuEventQuery, Event)                                                                          \
  X(cuEventElapsedTime, float*, Event, Event)                                                     \
  X(cuMemGetInfo_v2, std::size_t*, std::size_t*)                                                  \
  X(cuMemAlloc_v2, Pointer*, std::size_t)                                                         \
  X(cuMemFree_v2, Pointer)                                                                        \
  X(cuMemHostAlloc, void**, std::size_t, unsigned)                                                \
  X(cuMemFreeHost, void*)                                                                         \
  X(cuMemGetAllocationGranularity, std::size_t*, const AllocationProperties*, Granularity)        \
  X(cuMemAddressReserve, Pointer*, std::size_t, std::size_t, Pointer, unsigned long long)         \
  X(cuMemAddressFree, Pointer, std::size_t)                                                       \
  X(cuMemCreate, MemoryHandle*, std::size_t, const AllocationProperties*, unsigned long long)     \
  X(cuMemRelease, MemoryHandle)                                                                   \
  X(cuMemMap, Pointer, std::size_t, std::size_t, MemoryHandle, unsigned long long)                \
  X(cuMemUnmap, Pointer, std::size_t)                                                             \
  X(cuMemSetAccess, Pointer, std::size_t, const AccessDescription*, std::size_t)                  \
  X(cuMemExportToShareableHandle, void*, MemoryHandle, HandleType, unsigned long long)            \
  X(cuMemImportFromShareableHandle, MemoryHandle*, void*, HandleType)                             \
  X(cuMemcpyAsync, Pointer, Pointer, std::size_t, Stream)                                         \
  X(cuMemcpyPeerAsync, Pointer, Context, Pointer, Context, std::size_t, Stream)                   \
  X(cuMemsetD8Async, Pointer, unsigned char, std::size_t, Stream)                                 \
  X(cuStreamBeginCapture_v2, Stream, CaptureMode)                                                 \
  X(cuStreamEndCapture, Stream, Graph*)                                                           \
  X(cuGraphInstantiateWithFlags, GraphExec*, Graph, unsigned long long)                           \
  X(cuGraphLaunch, GraphExec, Stream)                                                             \
  X(cuGraphExecDestroy, GraphExec)                                                                \
  X(cuGraphDestroy, Graph)                                                                        \
  X(cuModuleLoadData, Module*, const void*)                                                       \
  X(cuModuleUnload, Module)                                                                       \
  X(cuModuleGetFunction, Kernel*, Module, const char*)                                            \
  X(cuLaunchKernel, Kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    Stream, void**, void**)

struct Api {
  int version = 0;  ///< 12040 for CUDA 12.4.
  Function<Result(int*)> cuDriverGetVersion{"cuDriverGetVersion"};
  DEVHAL_CUDA_FUNCTIONS(DEVHAL_DECLARE_FUNCTION)
};

/// Loads the driver's library without initializing it. Throws DeviceError if it is missing or old.
const Api& api();

/// Calls `cuInit`, after which no child of this process can use CUDA. Throws DeviceError.
void initialize();
/// Whether this is such a child.
bool spoiled_by_fork();

/// Throws FatalDeviceError if the context is beyond use, else OutOfMemoryError or DeviceError.
[[noreturn]] void throw_failure(const char* call, Result result);

using detail::succeeds;
inline constexpr Result kNoMemory = Result::out_of_memory;

bool ruins_context(Result result);

/// Makes a call that we can do without. Returns false if it failed; throws only after a fault.
template <class... Parameters>
bool granted(const Function<Result(Parameters...)>& function,
             std::type_identity_t<Parameters>... arguments) {
  const Result result = function.attempt(arguments...);
  if (ruins_context(result)) throw_failure(function.name, result);
  return result == Result::success;
}

}  // namespace devhal::detail::cuda::cu
