#include "drivers/cuda/api/driver.h"

#include <atomic>

#include "base/text.h"
#include "core/driver.h"
#include "drivers/common/calls.h"
#include "drivers/common/fork_watch.h"
#include "drivers/common/signals.h"

namespace devhal::detail::cuda::cu {
namespace {

constexpr int kOldestVersion = 12000;

Api load() {
  const SignalGuard signals;
  // Plain libcuda.so may be the toolkit's stub, which only serves the linker.
  std::string why;
  const std::optional<Library> found = Library::open("libcuda.so.1", &why);
  if (!found) {
    throw DeviceError(concat("no NVIDIA driver was found (", why,
                             ") on the loader's path; install one of release 525 or later, or give "
                             "the container access to the GPU"));
  }
  const Library& library = *found;
  Api api;
  library.bind(api.cuDriverGetVersion);
  if (api.cuDriverGetVersion.attempt(&api.version) != Result::success) {
    throw DeviceError(concat(library.path(), " is a stub, not a working NVIDIA driver; install ",
                             "the driver, and take the stub's folder off LD_LIBRARY_PATH"));
  }
  if (api.version < kOldestVersion) {
    throw DeviceError(concat("the NVIDIA driver supports only CUDA ", api.version / 1000, ".",
                             api.version % 1000 / 10,
                             ", and 12.0 is needed; update it to release 525 or later"));
  }
  DEVHAL_CUDA_FUNCTIONS(DEVHAL_BIND_FUNCTION)
  return api;
}

constexpr const char* kForkAdvice =
    "CUDA was initialized before this process was forked, and cannot work in the child; fork "
    "before the first use of a GPU, or start processes with the 'spawn' method";

const char* advice(Result result) {
  switch (result) {
    case Result::out_of_memory:
      return "the GPU has no memory left for CUDA's own use; free some, or set a lower "
             "memory_limit";
    case Result::not_initialized: return kForkAdvice;
    case Result::stub_library: return "libcuda.so.1 is the toolkit's stub; install the driver";
    case Result::device_unavailable:
      return "the GPU is reserved for another process; see its compute mode in nvidia-smi";
    case Result::no_device:
      return "the driver sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES";
    case Result::unsupported_ptx_version:
      return "NVRTC is newer than the driver; update the driver";
    case Result::system_not_ready: return "the system is not ready; start nvidia-fabricmanager";
    case Result::system_driver_mismatch:
      return "the driver's library and kernel module differ in version; reboot, or reinstall it";
    case Result::compat_not_supported:
      return "this GPU cannot use CUDA's compatibility package; remove it, or update the driver";
    default: return nullptr;
  }
}

}  // namespace

const Api& api() {
  static const Api loaded = load();
  return loaded;
}

void initialize() {
  // A child must not call cuInit again, whatever it gave the parent: after a failure, that crashes.
  static constinit std::atomic<Result> outcome{Result::success};
  const auto& init = api().cuInit;
  const bool inherited = spoiled_by_fork();
  if (!inherited) {
    ForkWatch<Api>::start();  // First, since another thread may fork during the call.
    const SignalGuard signals(reinterpret_cast<const void*>(init.attempt));
    outcome = init.attempt(0);
  }
  if (const Result result = outcome; result != Result::success) throw_failure(init.name, result);
  if (inherited) throw DeviceError(kForkAdvice);
}

bool spoiled_by_fork() { return ForkWatch<Api>::spoiled(); }

bool ruins_context(Result result) {
  switch (result) {
    case Result::ecc_uncorrectable:
    case Result::nvlink_uncorrectable:
    case Result::contained:
    case Result::illegal_address:
    case Result::launch_timeout:
    case Result::context_is_destroyed:
    case Result::failed_assert:
    case Result::hardware_stack_error:
    case Result::illegal_instruction:
    case Result::misaligned_address:
    case Result::invalid_address_space:
    case Result::invalid_pc:
    case Result::launch_failed:
    case Result::tensor_memory_leak:
    case Result::mps_client_terminated:
    case Result::external_device: return true;
    default: return false;
  }
}

void throw_failure(const char* call, Result result) {
  const char* name = nullptr;
  api().cuGetErrorName.attempt(result, &name);
  const std::string what = concat(call, " gave ", name != nullptr ? name : "an error", " (",
                                  static_cast<unsigned>(result), ")");
  if (ruins_context(result)) {
    throw FatalDeviceError(concat(
        what, ": earlier work on this GPU, of any library, has faulted. CUDA cannot recover; ",
        "restart the process, under compute-sanitizer to find the kernel"));
  }
  const char* remedy = advice(result);
  if (result == Result::out_of_memory) throw_out_of_memory(concat(remedy, " (", what, ")"));
  throw DeviceError(remedy != nullptr ? concat(remedy, " (", what, ")") : what);
}

}  // namespace devhal::detail::cuda::cu
