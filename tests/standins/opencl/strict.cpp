// A layer for the OpenCL loader (OPENCL_LAYERS) that makes PoCL take the liberties of a GPU's
// driver.
//
// - Its devices are GPUs of another platform, whose buffers hold 64 MiB at most.
// - No command starts until its queue is flushed.
// - A buffer gets its memory when it is first written, and there are only 256 MiB.
// - On request, what is read reaches the host only in clWaitForEvents: to see a command's status
//   is no synchronization point.
// - The first device has queue priorities. The second lacks float64 and exact division.

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <string_view>
#include <vector>

#define EXPORTED extern "C" [[gnu::visibility("default")]]

// For tests, through ctypes.
extern "C" {
/// Commands of this context report a failure.
[[gnu::visibility("default")]] std::atomic<cl_context> strict_failing_context{nullptr};
/// The next kernel alone reports a failure.
[[gnu::visibility("default")]] std::atomic<bool> strict_fail_next_kernel{false};
[[gnu::visibility("default")]] std::atomic<cl_ulong> strict_last_priority{0};
[[gnu::visibility("default")]] std::atomic<int> strict_programs_from_source{0};
[[gnu::visibility("default")]] std::atomic<bool> strict_late_reads{false};
}

namespace {

constexpr cl_ulong kLargestBuffer = 64 << 20;
constexpr std::size_t kMemory = 256 << 20;

const cl_icd_dispatch* next = nullptr;
cl_icd_dispatch own{};

struct LateRead {
  cl_event event;
  std::vector<char> bytes;
  void* to;
};

struct State {
  std::mutex mutex;
  std::map<cl_command_queue, cl_event> gates;
  std::map<cl_mem, std::size_t> backed;
  std::vector<LateRead> reads;
  std::atomic<cl_event> failed{nullptr};
};
State& state = *new State;

cl_int answer(const void* value, std::size_t size, std::size_t room, void* to,
              std::size_t* needed) {
  if (needed != nullptr) *needed = size;
  if (to != nullptr && room < size) return CL_INVALID_VALUE;
  if (to != nullptr) std::memcpy(to, value, size);
  return CL_SUCCESS;
}

cl_int platform_info(cl_platform_id platform, cl_platform_info what, std::size_t room, void* to,
                     std::size_t* needed) {
  if (what == CL_PLATFORM_NAME) return answer("Strict", sizeof "Strict", room, to, needed);
  return next->clGetPlatformInfo(platform, what, room, to, needed);
}

cl_int device_info(cl_device_id device, cl_device_info what, std::size_t room, void* to,
                   std::size_t* needed) {
  const auto number = [&](cl_ulong value) {
    return answer(&value, sizeof value, room, to, needed);
  };
  cl_platform_id platform = nullptr;
  cl_device_id first = nullptr;
  next->clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof(void*), static_cast<void*>(&platform),
                        nullptr);
  next->clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &first, nullptr);
  if (what == CL_DEVICE_TYPE) return number(CL_DEVICE_TYPE_GPU);
  if (what == CL_DEVICE_MAX_MEM_ALLOC_SIZE) return number(kLargestBuffer);
  if (what == CL_DEVICE_SINGLE_FP_CONFIG && device != first) return number(CL_FP_INF_NAN);
  if (what == CL_DEVICE_EXTENSIONS) {
    const std::string_view names = device == first ? "cl_khr_fp64 cl_khr_priority_hints" : "";
    return answer(names.data(), names.size() + 1, room, to, needed);
  }
  return next->clGetDeviceInfo(device, what, room, to, needed);
}

cl_command_queue create_queue(cl_context context, cl_device_id device,
                              const cl_queue_properties* properties, cl_int* result) {
  std::vector<cl_queue_properties> rest;
  for (; properties != nullptr && properties[0] != 0; properties += 2) {
    if (properties[0] == CL_QUEUE_PRIORITY_KHR) {
      strict_last_priority = properties[1];
    } else {
      rest.insert(rest.end(), properties, properties + 2);
    }
  }
  rest.push_back(0);
  return next->clCreateCommandQueueWithProperties(context, device, rest.data(), result);
}

/// Puts a closed gate before the queue's next command, unless one is there.
template <auto kFunction, class... Arguments>
auto held(cl_command_queue queue, Arguments... arguments) {
  const std::lock_guard lock(state.mutex);
  if (cl_event& gate = state.gates[queue]; gate == nullptr) {
    cl_context context = nullptr;
    next->clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(void*),
                                static_cast<void*>(&context), nullptr);
    gate = next->clCreateUserEvent(context, nullptr);
    next->clEnqueueBarrierWithWaitList(queue, 1, &gate, nullptr);
  }
  return (next->*kFunction)(queue, arguments...);
}

template <auto kFunction>
cl_int flushing(cl_command_queue queue) {
  if (const std::lock_guard lock(state.mutex); const auto gate = state.gates.extract(queue)) {
    next->clSetUserEventStatus(gate.mapped(), CL_COMPLETE);
    next->clReleaseEvent(gate.mapped());
  }
  return (next->*kFunction)(queue);
}

template <class... Arguments>
cl_int write_buffer(cl_command_queue queue, cl_mem buffer, Arguments... arguments) {
  if (const std::lock_guard lock(state.mutex); !state.backed.contains(buffer)) {
    std::size_t size = 0;
    next->clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof size, &size, nullptr);
    std::size_t wanted = size;
    for (const auto& [other, bytes] : state.backed) wanted += bytes;
    if (wanted > kMemory) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
    state.backed[buffer] = size;
  }
  return held<&cl_icd_dispatch::clEnqueueWriteBuffer>(queue, buffer, arguments...);
}

cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, std::size_t offset,
                   std::size_t size, void* to, cl_uint count, const cl_event* after,
                   cl_event* event) {
  std::vector<char> bytes(strict_late_reads ? size : 0);
  const cl_int result = held<&cl_icd_dispatch::clEnqueueReadBuffer>(
      queue, buffer, blocking, offset, size, bytes.empty() ? to : bytes.data(), count, after,
      event);
  if (result != CL_SUCCESS || bytes.empty()) return result;
  next->clRetainEvent(*event);
  const std::lock_guard lock(state.mutex);
  state.reads.push_back({*event, std::move(bytes), to});
  return result;
}

cl_int wait_for_events(cl_uint count, const cl_event* events) {
  const cl_int result = next->clWaitForEvents(count, events);
  const std::lock_guard lock(state.mutex);
  std::erase_if(state.reads, [](const LateRead& read) {
    cl_int status = CL_QUEUED;
    next->clGetEventInfo(read.event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status,
                         nullptr);
    if (status != CL_COMPLETE) return false;
    std::memcpy(read.to, read.bytes.data(), read.bytes.size());
    next->clReleaseEvent(read.event);
    return true;
  });
  return result;
}

cl_int run_kernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes, const std::size_t* first,
                  const std::size_t* all, const std::size_t* group, cl_uint count,
                  const cl_event* after, cl_event* event) {
  const cl_int result = held<&cl_icd_dispatch::clEnqueueNDRangeKernel>(
      queue, kernel, axes, first, all, group, count, after, event);
  if (result == CL_SUCCESS && event != nullptr && strict_fail_next_kernel.exchange(false)) {
    next->clRetainEvent(state.failed = *event);
  }
  return result;
}

cl_int release_buffer(cl_mem buffer) {
  const std::lock_guard lock(state.mutex);
  state.backed.erase(buffer);
  return next->clReleaseMemObject(buffer);
}

cl_int event_info(cl_event event, cl_event_info what, std::size_t room, void* to,
                  std::size_t* needed) {
  cl_context context = nullptr;
  next->clGetEventInfo(event, CL_EVENT_CONTEXT, sizeof(void*), static_cast<void*>(&context),
                       nullptr);
  const cl_int failure = CL_OUT_OF_RESOURCES;
  if (what == CL_EVENT_COMMAND_EXECUTION_STATUS &&
      (context == strict_failing_context || event == state.failed)) {
    return answer(&failure, sizeof failure, room, to, needed);
  }
  return next->clGetEventInfo(event, what, room, to, needed);
}

template <class... Arguments>
cl_program create_program(Arguments... arguments) {
  ++strict_programs_from_source;
  return next->clCreateProgramWithSource(arguments...);
}

}  // namespace

EXPORTED cl_int clGetLayerInfo(cl_layer_info what, std::size_t room, void* to,
                               std::size_t* needed) {
  const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
  if (what != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
  return answer(&version, sizeof version, room, to, needed);
}

EXPORTED cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch* below, cl_uint* own_entries,
                            const cl_icd_dispatch** table) {
  next = below;
  own.clGetPlatformInfo = platform_info;
  own.clGetDeviceInfo = device_info;
  own.clCreateCommandQueueWithProperties = create_queue;
  own.clCreateProgramWithSource = create_program;
  own.clEnqueueWriteBuffer = write_buffer;
  own.clEnqueueReadBuffer = read_buffer;
  own.clEnqueueNDRangeKernel = run_kernel;
  own.clWaitForEvents = wait_for_events;
  own.clReleaseMemObject = release_buffer;
  own.clGetEventInfo = event_info;
  // NOLINTNEXTLINE(bugprone-macro-parentheses): it takes the name of a template.
#define WRAP(function, wrapper) own.function = wrapper<&cl_icd_dispatch::function>
  WRAP(clEnqueueCopyBuffer, held);
  WRAP(clEnqueueMapBuffer, held);
  WRAP(clEnqueueUnmapMemObject, held);
  WRAP(clEnqueueMarkerWithWaitList, held);
  WRAP(clEnqueueBarrierWithWaitList, held);
  WRAP(clFlush, flushing);
  WRAP(clFinish, flushing);
  WRAP(clReleaseCommandQueue, flushing);
  *own_entries = std::min<cl_uint>(entries, sizeof own / sizeof(void*));
  *table = &own;
  return CL_SUCCESS;
}
