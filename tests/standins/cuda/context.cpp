// Initialization, devices and contexts.

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <sstream>

#include "standins/common/memory.h"
#include "standins/cuda/state.h"

namespace standin::cuda {
namespace {

/// Trivial, so that it outlives the thread's other variables, whose destructors may call CUDA.
struct ContextStack {
  std::array<CUctx_st*, 16> contexts;
  std::size_t depth;

  CUctx_st* top() const { return depth == 0 ? nullptr : contexts[depth - 1]; }
};

thread_local ContextStack stack;

int find_installed(const std::string& entry) {
  std::vector<int> matches;
  for (int i = 0; i < installed_devices(); ++i) {
    const bool by_uuid = entry.starts_with("GPU-") && uuid_of(i).starts_with(entry);
    if (by_uuid || entry == std::to_string(i)) matches.push_back(i);
  }
  if (entry.starts_with("MIG-") && installed_devices() > 0) return 0;
  return matches.size() == 1 ? matches[0] : -1;
}

std::vector<int> visible_devices() {
  std::vector<int> visible;
  const char* variable = std::getenv("CUDA_VISIBLE_DEVICES");
  if (variable == nullptr) {
    for (int i = 0; i < installed_devices(); ++i) visible.push_back(i);
    return visible;
  }
  std::istringstream entries(variable);
  for (std::string entry; std::getline(entries, entry, ',');) {
    const int index = find_installed(entry);
    if (index < 0) break;
    refuse_unless(std::ranges::count(visible, index) == 0, CUDA_ERROR_INVALID_DEVICE);
    visible.push_back(index);
  }
  return visible;
}

void require_active(CUcontext context) {
  require(std::ranges::any_of(state().contexts,
                              [&](auto& own) { return own.get() == context && own->active; }),
          "the context does not exist, or was not retained", CUDA_ERROR_INVALID_CONTEXT);
}

int attribute(const CUctx_st& context, CUdevice_attribute which) {
  switch (which) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return context.capability / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return context.capability % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return 2;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return 32;
    case CU_DEVICE_ATTRIBUTE_INTEGRATED:
    case CU_DEVICE_ATTRIBUTE_MULTI_GPU_BOARD: return 0;
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
      return setting("VIRTUAL_MEMORY", 1) != 0;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
      return setting("RDMA", 1) != 0;
    default: throw Misuse{"the stand-in does not know this attribute"};
  }
}

}  // namespace

int installed_devices() { return static_cast<int>(setting("DEVICES", 2)); }

bool has_spare_memory() { return used_bytes(current().device) + kGranularity <= total_bytes(); }

std::string uuid_of(int installed_index) {
  return "GPU-5ca1ab1" + std::to_string(installed_index) + "-0000-4000-8000-000000000000";
}

CUresult call(const char* name, Needs needs, const std::function<void()>& body) {
  return static_cast<CUresult>(enter(name, CUDA_ERROR_INVALID_VALUE, [&] {
    require(!Queue::inside_work(), "called from a host function", CUDA_ERROR_NOT_PERMITTED);
    if (needs != Needs::nothing) {
      require(state().initialized_at_depth.has_value(), "cuInit has not succeeded",
              CUDA_ERROR_NOT_INITIALIZED);
      require(state().initialized_at_depth == fork_depth(),
              "called in the child of a process that had initialized CUDA",
              CUDA_ERROR_NOT_INITIALIZED);
    }
    if (needs == Needs::context) {
      require_no_gil();
      refuse_unless(current().health.fault == 0, current().health.fault);
    }
    body();
  }));
}

CUctx_st& current() {
  require(stack.depth > 0, "no context is current", CUDA_ERROR_INVALID_CONTEXT);
  require_active(stack.top());
  return *stack.top();
}

CUctx_st& context_of(CUdevice device) {
  refuse_unless(device >= 0 && device < std::ssize(state().contexts), CUDA_ERROR_INVALID_DEVICE);
  return *state().contexts[device];
}

}  // namespace standin::cuda

using namespace standin;
using namespace standin::cuda;

CUresult cuGetErrorName(CUresult error, const char** text) {
  return call(__func__, Needs::nothing, [&] {
#define NAMED(code) \
  {                 \
    code, #code     \
  }
    static const auto& names = *new std::map<CUresult, const char*>{
        NAMED(CUDA_ERROR_INVALID_VALUE),   NAMED(CUDA_ERROR_OUT_OF_MEMORY),
        NAMED(CUDA_ERROR_NOT_INITIALIZED), NAMED(CUDA_ERROR_NO_DEVICE),
        NAMED(CUDA_ERROR_ILLEGAL_ADDRESS), NAMED(CUDA_ERROR_MISALIGNED_ADDRESS),
        NAMED(CUDA_ERROR_LAUNCH_FAILED),   NAMED(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES),
        NAMED(CUDA_ERROR_INVALID_IMAGE),   NAMED(CUDA_ERROR_UNKNOWN)};
#undef NAMED
    *text = names.contains(error) ? names.at(error) : nullptr;
    refuse_unless(*text != nullptr, CUDA_ERROR_INVALID_VALUE);
  });
}

CUresult cuDriverGetVersion(int* version) {
  return call(__func__, Needs::nothing,
              [&] { *version = static_cast<int>(setting("DRIVER_VERSION", 13000)); });
}

CUresult cuInit(unsigned flags) {
  return call(__func__, Needs::nothing, [&] {
    require(flags == 0, "the flags are not 0");
    // NVIDIA's releases 575 and 595 crash here.
    static const int first_depth = fork_depth();
    require(state().initialized_at_depth || first_depth == fork_depth(),
            "called in the child of a process in which it had failed");
    if (state().initialized_at_depth) {
      return refuse_unless(state().initialized_at_depth == fork_depth(),
                           CUDA_ERROR_NOT_INITIALIZED);
    }
    for (const int index : visible_devices()) {
      CUctx_st& context = *state().contexts.emplace_back(std::make_unique<CUctx_st>());
      context.device = static_cast<int>(state().contexts.size()) - 1;
      context.capability = static_cast<int>(setting("CAPABILITY", index % 2 == 0 ? 80 : 90));
    }
    refuse_unless(!state().contexts.empty(), CUDA_ERROR_NO_DEVICE);
    state().initialized_at_depth = fork_depth();
  });
}

// The real NVRTC asks for private tables, and manages without them.
CUresult cuGetExportTable(const void** table, const CUuuid*) {
  *table = nullptr;
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuDeviceGetCount(int* count) {
  return call(__func__, Needs::nothing, [&] {
    refuse_unless(state().initialized_at_depth == fork_depth(), CUDA_ERROR_NOT_INITIALIZED);
    *count = static_cast<int>(state().contexts.size());
  });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call(__func__, Needs::initialization, [&] { *device = context_of(ordinal).device; });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return call(__func__, Needs::initialization, [&] {
    std::snprintf(name, length, "Stand-in GPU sm_%d", context_of(device).capability);
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  return call(__func__, Needs::initialization,
              [&] { *value = attribute(context_of(device), which); });
}

CUresult cuDeviceTotalMem_v2(size_t* bytes, CUdevice device) {
  return call(__func__, Needs::initialization, [&] {
    context_of(device);
    *bytes = total_bytes();
  });
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  return call(__func__, Needs::initialization, [&] {
    *can = &context_of(device) != &context_of(peer) && setting("PEER_ACCESS", 1) != 0;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* result, CUdevice device) {
  return call(__func__, Needs::initialization, [&] {
    CUctx_st& context = context_of(device);
    if (context.references++ == 0) context.active.emplace("context");
    *result = &context;
  });
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  return call(__func__, Needs::initialization, [&] {
    CUctx_st& context = context_of(device);
    require(context.references > 0, "the context was not retained", CUDA_ERROR_INVALID_CONTEXT);
    if (--context.references > 0) return;
    context.active.reset();
    context.peers.clear();
    if (context.health.fault != 0) return;  // Nothing could be given back.
    require(used_bytes(device) == 0, "leak: the context ends with memory allocated");
    for (const auto& [handle, stream] : state().streams) {
      require(stream.context != &context, "leak: the context ends with streams");
    }
    require(context.objects == 0,
            "leak: the context ends with events, modules, graphs or cuBLAS handles");
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return call(__func__, Needs::initialization, [&] {
    *flags = 0;
    *active = context_of(device).active.has_value();
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return call(__func__, Needs::initialization, [&] { *context = stack.top(); });
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  return call(__func__, Needs::initialization, [&] {
    require_active(context);
    require(stack.depth < stack.contexts.size(), "contexts are pushed and never popped");
    stack.contexts[stack.depth++] = context;
  });
}

CUresult cuCtxPopCurrent_v2(CUcontext* context) {
  return call(__func__, Needs::initialization, [&] {
    require(stack.depth > 0, "no context is current", CUDA_ERROR_INVALID_CONTEXT);
    if (context != nullptr) *context = stack.top();
    --stack.depth;
  });
}

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  return call(__func__, Needs::context, [&] {
    *least = 0;
    *greatest = -5;
  });
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  return call(__func__, Needs::context, [&] {
    require_active(peer);
    require(flags == 0 && peer != &current(), "the flags are not 0, or the peer is this context");
    refuse_unless(setting("PEER_ACCESS", 1) != 0, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    refuse_unless(current().peers.insert(peer->device).second,
                  CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
  });
}
