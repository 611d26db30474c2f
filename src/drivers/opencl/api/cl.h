#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "drivers/common/calls.h"
#include "drivers/common/library.h"

// The part of OpenCL that we use. tests/drivers/opencl/declarations.cpp checks it against Khronos's
// headers.

namespace devhal::detail::opencl::cl {

enum class Result : std::int32_t {
  success = 0,
  device_not_available = -2,
  allocation_failure = -4,
  out_of_resources = -5,
  out_of_host_memory = -6,
  invalid_buffer_size = -61,
};

using Platform = struct OpaquePlatform*;
using Device = struct OpaqueDevice*;
using Context = struct OpaqueContext*;
using Queue = struct OpaqueQueue*;
using Memory = struct OpaqueMemory*;
using Program = struct OpaqueProgram*;
using Kernel = struct OpaqueKernel*;
using Event = struct OpaqueEvent*;
using Uint = std::uint32_t;
using Flags = std::uint64_t;
using Size = std::size_t;

struct BufferRegion {
  Size origin;
  Size size;
};

// Our name, Khronos's name, and the value.
#define DEVHAL_CL_CONSTANTS(X)                                \
  X(kPlatformVersion, CL_PLATFORM_VERSION, 0x0901)            \
  X(kPlatformName, CL_PLATFORM_NAME, 0x0902)                  \
  X(kDeviceType, CL_DEVICE_TYPE, 0x1000)                      \
  X(kComputeUnits, CL_DEVICE_MAX_COMPUTE_UNITS, 0x1002)       \
  X(kLargestGroup, CL_DEVICE_MAX_WORK_GROUP_SIZE, 0x1004)     \
  X(kLargestBuffer, CL_DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010)     \
  X(kBaseAlignment, CL_DEVICE_MEM_BASE_ADDR_ALIGN, 0x1019)    \
  X(kSingleConfig, CL_DEVICE_SINGLE_FP_CONFIG, 0x101B)        \
  X(kGlobalMemory, CL_DEVICE_GLOBAL_MEM_SIZE, 0x101F)         \
  X(kLittleEndian, CL_DEVICE_ENDIAN_LITTLE, 0x1026)           \
  X(kAvailable, CL_DEVICE_AVAILABLE, 0x1027)                  \
  X(kHasCompiler, CL_DEVICE_COMPILER_AVAILABLE, 0x1028)       \
  X(kDeviceName, CL_DEVICE_NAME, 0x102B)                      \
  X(kDriverVersion, CL_DRIVER_VERSION, 0x102D)                \
  X(kDeviceProfile, CL_DEVICE_PROFILE, 0x102E)                \
  X(kDeviceVersion, CL_DEVICE_VERSION, 0x102F)                \
  X(kDeviceExtensions, CL_DEVICE_EXTENSIONS, 0x1030)          \
  X(kUnifiedMemory, CL_DEVICE_HOST_UNIFIED_MEMORY, 0x1035)    \
  X(kTypeCpu, CL_DEVICE_TYPE_CPU, 2)                          \
  X(kTypeGpu, CL_DEVICE_TYPE_GPU, 4)                          \
  X(kTypeAll, CL_DEVICE_TYPE_ALL, 0xFFFFFFFF)                 \
  X(kExactDivision, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 128) \
  X(kContextPlatform, CL_CONTEXT_PLATFORM, 0x1084)            \
  X(kQueueContext, CL_QUEUE_CONTEXT, 0x1090)                  \
  X(kQueueDevice, CL_QUEUE_DEVICE, 0x1091)                    \
  X(kQueueProperties, CL_QUEUE_PROPERTIES, 0x1093)            \
  X(kOutOfOrder, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 1)   \
  X(kProfiling, CL_QUEUE_PROFILING_ENABLE, 2)                 \
  X(kQueuePriority, CL_QUEUE_PRIORITY_KHR, 0x1096)            \
  X(kPriorityHigh, CL_QUEUE_PRIORITY_HIGH_KHR, 1)             \
  X(kPriorityLow, CL_QUEUE_PRIORITY_LOW_KHR, 4)               \
  X(kReadWrite, CL_MEM_READ_WRITE, 1)                         \
  X(kUseHostMemory, CL_MEM_USE_HOST_PTR, 8)                   \
  X(kAllocateHostMemory, CL_MEM_ALLOC_HOST_PTR, 16)           \
  X(kCopyHostMemory, CL_MEM_COPY_HOST_PTR, 32)                \
  X(kMapRead, CL_MAP_READ, 1)                                 \
  X(kMapWrite, CL_MAP_WRITE, 2)                               \
  X(kMemoryType, CL_MEM_TYPE, 0x1100)                         \
  X(kMemoryFlags, CL_MEM_FLAGS, 0x1101)                       \
  X(kMemorySize, CL_MEM_SIZE, 0x1102)                         \
  X(kMemoryContext, CL_MEM_CONTEXT, 0x1106)                   \
  X(kMemoryParent, CL_MEM_ASSOCIATED_MEMOBJECT, 0x1107)       \
  X(kMemoryOffset, CL_MEM_OFFSET, 0x1108)                     \
  X(kTypeBuffer, CL_MEM_OBJECT_BUFFER, 0x10F0)                \
  X(kByRegion, CL_BUFFER_CREATE_TYPE_REGION, 0x1220)          \
  X(kBinarySizes, CL_PROGRAM_BINARY_SIZES, 0x1165)            \
  X(kBinaries, CL_PROGRAM_BINARIES, 0x1166)                   \
  X(kBuildLog, CL_PROGRAM_BUILD_LOG, 0x1183)                  \
  X(kEventStatus, CL_EVENT_COMMAND_EXECUTION_STATUS, 0x11D3)  \
  X(kQueued, CL_QUEUED, 3)                                    \
  X(kEndTime, CL_PROFILING_COMMAND_END, 0x1283)

#define DEVHAL_CL_DEFINE(ours, theirs, value) inline constexpr Uint ours = value;
DEVHAL_CL_CONSTANTS(DEVHAL_CL_DEFINE)

// The errors that messages name.
#define DEVHAL_CL_ERRORS(X)                            \
  X(CL_DEVICE_NOT_AVAILABLE, -2)                       \
  X(CL_COMPILER_NOT_AVAILABLE, -3)                     \
  X(CL_MEM_OBJECT_ALLOCATION_FAILURE, -4)              \
  X(CL_OUT_OF_RESOURCES, -5)                           \
  X(CL_OUT_OF_HOST_MEMORY, -6)                         \
  X(CL_PROFILING_INFO_NOT_AVAILABLE, -7)               \
  X(CL_BUILD_PROGRAM_FAILURE, -11)                     \
  X(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, -14) \
  X(CL_INVALID_VALUE, -30)                             \
  X(CL_INVALID_DEVICE, -33)                            \
  X(CL_INVALID_CONTEXT, -34)                           \
  X(CL_INVALID_COMMAND_QUEUE, -36)                     \
  X(CL_INVALID_MEM_OBJECT, -38)                        \
  X(CL_INVALID_WORK_GROUP_SIZE, -54)                   \
  X(CL_INVALID_OPERATION, -59)

/// Drivers say that in several ways.
bool is_lack_of_memory(Result result);
/// Throws OutOfMemoryError for a lack of memory, and otherwise DeviceError.
[[noreturn]] void throw_failure(const char* call, Result result);
/// "CL_OUT_OF_RESOURCES (-5)"
std::string describe(Result result);

/// A function that returns what it made, and its status through a last parameter.
template <class Made, class... Parameters>
struct Maker {
  const char* name;
  Made (*attempt)(Parameters..., Result*) = nullptr;

  Made operator()(Parameters... arguments) const {
    Result result{};
    Made made = attempt(arguments..., &result);
    if (result != Result::success) throw_failure(name, result);
    return made;
  }
};

#define DEVHAL_CL_FUNCTIONS(X)                                                                  \
  X(clGetPlatformIDs, Uint, Platform*, Uint*)                                                   \
  X(clGetPlatformInfo, Platform, Uint, Size, void*, Size*)                                      \
  X(clGetDeviceIDs, Platform, Flags, Uint, Device*, Uint*)                                      \
  X(clGetDeviceInfo, Device, Uint, Size, void*, Size*)                                          \
  X(clReleaseContext, Context)                                                                  \
  X(clGetCommandQueueInfo, Queue, Uint, Size, void*, Size*)                                     \
  X(clRetainCommandQueue, Queue)                                                                \
  X(clReleaseCommandQueue, Queue)                                                               \
  X(clFinish, Queue)                                                                            \
  X(clFlush, Queue)                                                                             \
  X(clGetMemObjectInfo, Memory, Uint, Size, void*, Size*)                                       \
  X(clReleaseMemObject, Memory)                                                                 \
  X(clBuildProgram, Program, Uint, const Device*, const char*, void (*)(Program, void*), void*) \
  X(clGetProgramInfo, Program, Uint, Size, void*, Size*)                                        \
  X(clGetProgramBuildInfo, Program, Device, Uint, Size, void*, Size*)                           \
  X(clReleaseProgram, Program)                                                                  \
  X(clSetKernelArg, Kernel, Uint, Size, const void*)                                            \
  X(clReleaseKernel, Kernel)                                                                    \
  X(clGetEventInfo, Event, Uint, Size, void*, Size*)                                            \
  X(clGetEventProfilingInfo, Event, Uint, Size, void*, Size*)                                   \
  X(clWaitForEvents, Uint, const Event*)                                                        \
  X(clReleaseEvent, Event)                                                                      \
  X(clEnqueueNDRangeKernel, Queue, Kernel, Uint, const Size*, const Size*, const Size*, Uint,   \
    const Event*, Event*)                                                                       \
  X(clEnqueueReadBuffer, Queue, Memory, Uint, Size, Size, void*, Uint, const Event*, Event*)    \
  X(clEnqueueWriteBuffer, Queue, Memory, Uint, Size, Size, const void*, Uint, const Event*,     \
    Event*)                                                                                     \
  X(clEnqueueCopyBuffer, Queue, Memory, Memory, Size, Size, Size, Uint, const Event*, Event*)   \
  X(clEnqueueUnmapMemObject, Queue, Memory, void*, Uint, const Event*, Event*)                  \
  X(clEnqueueMarkerWithWaitList, Queue, Uint, const Event*, Event*)                             \
  X(clEnqueueBarrierWithWaitList, Queue, Uint, const Event*, Event*)

#define DEVHAL_CL_MAKERS(X)                                                        \
  X(clCreateContext, Context, const std::intptr_t*, Uint, const Device*,           \
    void (*)(const char*, const void*, Size, void*), void*)                        \
  X(clCreateCommandQueue, Queue, Context, Device, Flags)                           \
  X(clCreateCommandQueueWithProperties, Queue, Context, Device, const Flags*)      \
  X(clCreateBuffer, Memory, Context, Flags, Size, void*)                           \
  X(clCreateSubBuffer, Memory, Memory, Flags, Uint, const void*)                   \
  X(clCreateProgramWithSource, Program, Context, Uint, const char**, const Size*)  \
  X(clCreateProgramWithBinary, Program, Context, Uint, const Device*, const Size*, \
    const unsigned char**, Result*)                                                \
  X(clCreateKernel, Kernel, Program, const char*)                                  \
  X(clEnqueueMapBuffer, void*, Queue, Memory, Uint, Flags, Size, Size, Uint, const Event*, Event*)

#define DEVHAL_CL_DECLARE_MAKER(symbol, ...) Maker<__VA_ARGS__> symbol{#symbol};

struct Api {
  DEVHAL_CL_FUNCTIONS(DEVHAL_DECLARE_FUNCTION)
  DEVHAL_CL_MAKERS(DEVHAL_CL_DECLARE_MAKER)
};

/// The way to every call. Throws DeviceError if there is no loader, or after a fork.
class Calls {
 public:
  Calls();
  const Api* operator->() const { return &api_; }

 private:
  Call call_;
  const Api& api_;
};

/// Whether this process was forked from one in which we had called OpenCL.
bool spoiled_by_fork();

struct Release {
  void operator()(Context context) const noexcept;
  void operator()(Queue queue) const noexcept;
  void operator()(Memory memory) const noexcept;
  void operator()(Program program) const noexcept;
  void operator()(Kernel kernel) const noexcept;
  void operator()(Event event) const noexcept;
};

/// One reference to an object.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

/// What one of the clGet...Info functions says. `which` is the object, then the question.
template <class Value, class Get, class... Which>
Value ask(const Get& get, Which... which) {
  Value value{};
  if constexpr (std::is_same_v<Value, std::string>) {
    Size size = 0;
    get(which..., 0, nullptr, &size);
    value.resize(size);
    get(which..., size, value.data(), nullptr);
    return value.substr(0, value.find('\0'));
  } else {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): a handle may be the answer.
    get(which..., sizeof value, static_cast<void*>(&value), nullptr);
    return value;
  }
}

}  // namespace devhal::detail::opencl::cl
