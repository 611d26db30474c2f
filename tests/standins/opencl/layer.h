#pragma once

// What the layers in this folder, and their parts, share.

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

#include <span>
#include <vector>

#define EXPORTED extern "C" [[gnu::visibility("default")]]

namespace strict {

/// The driver under the layer.
inline const cl_icd_dispatch* next = nullptr;

/// Each layer defines this. The calls that it leaves null go straight to the driver.
void override_calls(cl_icd_dispatch& own);

/// Gives a value as the clGet...Info functions do.
cl_int answer(const void* value, std::size_t size, std::size_t room, void* to, std::size_t* needed);

inline bool is_complete(cl_event event) {
  cl_int status = CL_QUEUED;
  next->clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, nullptr);
  return status == CL_COMPLETE;
}

/// Installs a handler of SIGUSR1 that does nothing, if STRICT_TAKES_SIGNALS_IN names the call.
void take_signals_in(const char* call);

/// Whether STRICT_NEEDS_MEMORY_IN names the call, and the device is too full for it.
bool lacks_memory_in(const char* call);

struct Use {
  cl_mem memory;
  bool writes;
};

/// Whether a test has set STRICT_WATCHES_SHARING. If not, the functions below do nothing.
bool watching();

/// Each of these adds to `strict_undefined_uses` where OpenCL promises nothing.
void note_command(cl_command_queue queue, std::vector<Use> uses, std::span<const cl_event> after,
                  cl_event event);
void note_uses_of_one_command(const std::vector<Use>& uses);

void note_argument(cl_kernel kernel, cl_uint index, const void* value);
/// The buffers among the arguments that were last set.
std::vector<Use> uses_of(cl_kernel kernel);

}  // namespace strict
