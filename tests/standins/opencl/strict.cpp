// A layer for the OpenCL loader (OPENCL_LAYERS) that makes PoCL take the liberties of a GPU's
// driver.
//
// - Its devices are GPUs of another platform, whose buffers hold 64 MiB at most.
// - No command starts until its queue is flushed.
// - A buffer gets its memory when it is first written, and there are only 256 MiB.
// - On request, what is read reaches the host only in clWaitForEvents: to see a command's status
//   is no synchronization point.
// - The first device has queue priorities. The second lacks float64 and exact division.
// - On request, it takes a signal in some call, or a flush fails and starts nothing.
// - On request, some call needs 32 MiB of that memory for itself.
// - On request, it counts undefined uses of memory objects; see sharing.cpp.
// - On request, it keeps a thread-local variable, as Oclgrind does, and aborts if asked about an
//   event once that is destroyed.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "layer.h"

// For tests, through ctypes.
extern "C" {
/// Commands of this context report a failure.
[[gnu::visibility("default")]] std::atomic<cl_context> strict_failing_context{nullptr};
/// The next kernel alone reports a failure.
[[gnu::visibility("default")]] std::atomic<bool> strict_fail_next_kernel{false};
[[gnu::visibility("default")]] std::atomic<cl_ulong> strict_last_priority{0};
[[gnu::visibility("default")]] std::atomic<int> strict_programs_from_source{0};
[[gnu::visibility("default")]] std::atomic<bool> strict_late_reads{false};
/// So many flushes fail, from the next copy to or from the host on. clFinish counts as one.
[[gnu::visibility("default")]] std::atomic<int> strict_failing_flushes{0};
[[gnu::visibility("default")]] std::atomic<int> strict_buffers_created{0};
/// So many calls succeed before the one that STRICT_NEEDS_MEMORY_IN names first needs any.
[[gnu::visibility("default")]] std::atomic<int> strict_calls_without_memory{0};
/// Is called once a signal has been taken.
[[gnu::visibility("default")]] std::atomic<void (*)()> strict_after_taking_signals{nullptr};
[[gnu::visibility("default")]] std::atomic<int> strict_signals_taken{0};
}

void strict::take_signals_in(const char* call) {
  const char* chosen = std::getenv("STRICT_TAKES_SIGNALS_IN");
  if (chosen == nullptr || std::string_view(chosen) != call) return;
  std::signal(SIGUSR1, [](int) {});
  ++strict_signals_taken;
  if (void (*hook)() = strict_after_taking_signals) hook();
}

namespace {

using namespace strict;

[[gnu::constructor]] void on_load() { take_signals_in("dlopen"); }

constexpr cl_ulong kLargestBuffer = 64 << 20;
constexpr std::size_t kMemory = 256 << 20;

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
  cl_command_queue failing_queue = nullptr;
  const void* stranded = nullptr;  ///< The host memory of the copy that `failing_queue` holds.
};
State& state = *new State;

void use_thread_local() {
  static constinit thread_local bool destroyed = false;
  struct Variable {
    ~Variable() { destroyed = true; }
  };
  if (std::getenv("STRICT_KEEPS_THREAD_LOCAL") == nullptr) return;
  if (destroyed) std::abort();
  thread_local const Variable variable;
}

cl_int platform_info(cl_platform_id platform, cl_platform_info what, std::size_t room, void* to,
                     std::size_t* needed) {
  take_signals_in("clGetPlatformInfo");
  use_thread_local();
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
  {
    const std::lock_guard lock(state.mutex);
    if (queue == state.failing_queue) {
      if (strict_failing_flushes-- > 0) return CL_OUT_OF_RESOURCES;
      state.failing_queue = nullptr;
    }
    if (const auto gate = state.gates.extract(queue)) {
      next->clSetUserEventStatus(gate.mapped(), CL_COMPLETE);
      next->clReleaseEvent(gate.mapped());
    }
  }
  return (next->*kFunction)(queue);
}

/// Queues a command whose last arguments are a list of events to wait for, and its own event.
template <auto kFunction, class... Arguments>
cl_int command(const std::vector<Use>& uses, cl_uint count, const cl_event* after, cl_event* event,
               cl_command_queue queue, Arguments... arguments) {
  const cl_int result = held<kFunction>(queue, arguments..., count, after, event);
  if (result == CL_SUCCESS) {
    note_command(queue, uses, {after, count}, event != nullptr ? *event : nullptr);
  }
  return result;
}

template <auto kFunction>
cl_int ordering(cl_command_queue queue, cl_uint count, const cl_event* after, cl_event* event) {
  return command<kFunction>({}, count, after, event, queue);
}

void note_host_memory(cl_command_queue queue, const void* memory) {
  const std::lock_guard lock(state.mutex);
  if (strict_failing_flushes <= 0 || state.failing_queue != nullptr) return;
  state.failing_queue = queue;
  state.stranded = memory;
}

cl_int copy_buffer(cl_command_queue queue, cl_mem from, cl_mem to, std::size_t from_offset,
                   std::size_t to_offset, std::size_t size, cl_uint count, const cl_event* after,
                   cl_event* event) {
  return command<&cl_icd_dispatch::clEnqueueCopyBuffer>({{from, false}, {to, true}}, count, after,
                                                        event, queue, from, to, from_offset,
                                                        to_offset, size);
}

cl_int write_buffer(cl_command_queue queue, cl_mem to, cl_bool blocking, std::size_t offset,
                    std::size_t length, const void* from, cl_uint count, const cl_event* after,
                    cl_event* event) {
  cl_mem buffer = nullptr;
  next->clGetMemObjectInfo(to, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof(void*),
                           static_cast<void*>(&buffer), nullptr);
  if (buffer == nullptr) buffer = to;
  if (const std::lock_guard lock(state.mutex); !state.backed.contains(buffer)) {
    std::size_t size = 0;
    next->clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof size, &size, nullptr);
    std::size_t wanted = size;
    for (const auto& [other, bytes] : state.backed) wanted += bytes;
    if (wanted > kMemory) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
    state.backed[buffer] = size;
  }
  note_host_memory(queue, from);
  return command<&cl_icd_dispatch::clEnqueueWriteBuffer>({{to, true}}, count, after, event, queue,
                                                         to, blocking, offset, length, from);
}

cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, std::size_t offset,
                   std::size_t size, void* to, cl_uint count, const cl_event* after,
                   cl_event* event) {
  std::vector<char> bytes(strict_late_reads ? size : 0);
  note_host_memory(queue, to);
  const cl_int result = command<&cl_icd_dispatch::clEnqueueReadBuffer>(
      {{buffer, false}}, count, after, event, queue, buffer, blocking, offset, size,
      bytes.empty() ? to : bytes.data());
  if (result != CL_SUCCESS || bytes.empty()) return result;
  next->clRetainEvent(*event);
  const std::lock_guard lock(state.mutex);
  state.reads.push_back({*event, std::move(bytes), to});
  return result;
}

cl_int wait_for_events(cl_uint count, const cl_event* events) {
  use_thread_local();
  const cl_int result = next->clWaitForEvents(count, events);
  const std::lock_guard lock(state.mutex);
  std::erase_if(state.reads, [](const LateRead& read) {
    if (!is_complete(read.event)) return false;
    std::memcpy(read.to, read.bytes.data(), read.bytes.size());
    next->clReleaseEvent(read.event);
    return true;
  });
  return result;
}

cl_int run_kernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes, const std::size_t* first,
                  const std::size_t* all, const std::size_t* group, cl_uint count,
                  const cl_event* after, cl_event* event) {
  take_signals_in("clEnqueueNDRangeKernel");
  if (lacks_memory_in("clEnqueueNDRangeKernel")) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
  const cl_int result = command<&cl_icd_dispatch::clEnqueueNDRangeKernel>(
      uses_of(kernel), count, after, event, queue, kernel, axes, first, all, group);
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
  use_thread_local();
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

template <class... Arguments>
cl_int build_program(cl_program program, cl_uint count, const cl_device_id* devices,
                     const char* options, Arguments... arguments) {
  take_signals_in("clBuildProgram");
  if (lacks_memory_in("clBuildProgram")) return CL_OUT_OF_RESOURCES;
  std::string all = options != nullptr ? options : "";
  if (watching()) all += " -cl-kernel-arg-info";
  return next->clBuildProgram(program, count, devices, all.c_str(), arguments...);
}

template <class... Arguments>
cl_context create_context(Arguments... arguments) {
  take_signals_in("clCreateContext");
  return next->clCreateContext(arguments...);
}

template <class... Arguments>
cl_mem create_buffer(Arguments... arguments) {
  ++strict_buffers_created;
  return next->clCreateBuffer(arguments...);
}

cl_int set_argument(cl_kernel kernel, cl_uint index, std::size_t size, const void* value) {
  note_argument(kernel, index, value);
  return next->clSetKernelArg(kernel, index, size, value);
}

}  // namespace

bool strict::lacks_memory_in(const char* call) {
  const char* chosen = std::getenv("STRICT_NEEDS_MEMORY_IN");
  if (chosen == nullptr || std::string_view(chosen) != call) return false;
  if (strict_calls_without_memory-- > 0) return false;
  const std::lock_guard lock(state.mutex);
  std::size_t wanted = 32 << 20;
  for (const auto& [buffer, bytes] : state.backed) wanted += bytes;
  return wanted > kMemory;
}

/// Whether a copy that a failed flush left in its queue has host memory that is now unmapped.
EXPORTED int strict_stranded_copy_dangles() {
  const std::lock_guard lock(state.mutex);
  const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(state.stranded) / page * page;
  return int{state.failing_queue != nullptr &&
             msync(reinterpret_cast<void*>(start), page, MS_ASYNC) != 0};
}

void strict::override_calls(cl_icd_dispatch& own) {
  own.clGetPlatformInfo = platform_info;
  own.clGetDeviceInfo = device_info;
  own.clCreateCommandQueueWithProperties = create_queue;
  own.clCreateProgramWithSource = create_program;
  own.clBuildProgram = build_program;
  own.clCreateContext = create_context;
  own.clCreateBuffer = create_buffer;
  own.clSetKernelArg = set_argument;
  own.clEnqueueCopyBuffer = copy_buffer;
  own.clEnqueueWriteBuffer = write_buffer;
  own.clEnqueueReadBuffer = read_buffer;
  own.clEnqueueNDRangeKernel = run_kernel;
  own.clWaitForEvents = wait_for_events;
  own.clReleaseMemObject = release_buffer;
  own.clGetEventInfo = event_info;
  // NOLINTNEXTLINE(bugprone-macro-parentheses): it takes the name of a template.
#define WRAP(function, wrapper) own.function = wrapper<&cl_icd_dispatch::function>
  WRAP(clEnqueueMapBuffer, held);
  WRAP(clEnqueueUnmapMemObject, held);
  WRAP(clEnqueueMarkerWithWaitList, ordering);
  WRAP(clEnqueueBarrierWithWaitList, ordering);
  WRAP(clFlush, flushing);
  WRAP(clFinish, flushing);
  WRAP(clReleaseCommandQueue, flushing);
}
