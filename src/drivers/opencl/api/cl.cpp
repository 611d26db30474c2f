#include "drivers/opencl/api/cl.h"

#include "base/text.h"
#include "devhal/error.h"
#include "drivers/common/fork_watch.h"

namespace devhal::detail::opencl::cl {
namespace {

Api load() {
  std::string why;
  const std::optional<Library> found = Library::open("libOpenCL.so.1", &why);
  if (!found) {
    throw DeviceError(concat("no OpenCL loader was found (", why, "); install one, such as ",
                             "Debian's ocl-icd-libopencl1, and your device's OpenCL driver"));
  }
  const Library& library = *found;
  Api api;
  DEVHAL_CL_FUNCTIONS(DEVHAL_BIND_FUNCTION)
  DEVHAL_CL_MAKERS(DEVHAL_BIND_FUNCTION)
  ForkWatch<Api>::start();
  return api;
}

const Api& api() {
  if (spoiled_by_fork()) [[unlikely]] {
    throw DeviceError(
        "OpenCL was started before this process was forked, and cannot work in the child; fork "
        "before OpenCL devices are first counted or used, or start processes with the 'spawn' "
        "method");
  }
  static const Api loaded = load();
  return loaded;
}

template <class Handle>
void release(Function<Result(Handle)> Api::* function, Handle handle) noexcept {
  if (spoiled_by_fork()) return;
  (Calls().operator->()->*function).attempt(handle);
}

}  // namespace

Calls::Calls() : api_(api()) {}

bool spoiled_by_fork() { return ForkWatch<Api>::spoiled(); }

std::string describe(Result result) {
  const auto code = static_cast<int>(result);
  switch (code) {
#define DEVHAL_CL_NAME(name, value) \
  case value: return concat(#name " (", code, ")");
    DEVHAL_CL_ERRORS(DEVHAL_CL_NAME)
    default: return concat("error ", code);
  }
}

bool is_lack_of_memory(Result result) {
  return result == Result::allocation_failure || result == Result::out_of_resources ||
         result == Result::out_of_host_memory;
}

void throw_failure(const char* call, Result result) {
  const std::string what = concat(call, " gave ", describe(result));
  if (is_lack_of_memory(result)) {
    throw_out_of_memory(
        concat("the device is out of memory or of another resource; free some "
               "memory, or set a lower memory_limit (",
               what, ")"));
  }
  if (result == Result::device_not_available) {
    throw DeviceError(concat("the device is lost, or reserved for another process (", what, ")"));
  }
  throw DeviceError(what);
}

void Release::operator()(Context context) const noexcept {
  release(&Api::clReleaseContext, context);
}
void Release::operator()(Queue queue) const noexcept {
  release(&Api::clReleaseCommandQueue, queue);
}
void Release::operator()(Memory memory) const noexcept {
  release(&Api::clReleaseMemObject, memory);
}
void Release::operator()(Program program) const noexcept {
  release(&Api::clReleaseProgram, program);
}
void Release::operator()(Kernel kernel) const noexcept { release(&Api::clReleaseKernel, kernel); }
void Release::operator()(Event event) const noexcept { release(&Api::clReleaseEvent, event); }

}  // namespace devhal::detail::opencl::cl
