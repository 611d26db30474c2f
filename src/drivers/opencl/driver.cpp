#include "drivers/opencl/driver.h"

#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <map>

#include "base/text.h"
#include "base/thread.h"
#include "drivers/opencl/blas.h"
#include "drivers/opencl/compilation.h"
#include "drivers/opencl/launcher.h"
#include "drivers/opencl/queue.h"
#include "drivers/opencl/user_program.h"

namespace devhal::detail::opencl {
namespace {

/// A compilation cannot be stopped, and crashes if its compiler's exit handlers run. This one is
/// registered last, so it runs first.
void end_at_once(int status, void* /*argument*/) {
  std::fflush(nullptr);
  _exit(status);
}

void end_if_compiling(int status, void* argument) {
  if (!cl::spoiled_by_fork() && Compilation::any_under_way()) end_at_once(status, argument);
}

constinit std::atomic<bool> any_opened{false};

/// A compiler registers handlers as it goes, which run before the runtime halts us. The main
/// thread's own variables are destroyed before any handler runs.
struct BeforeExitHandlers {
  ~BeforeExitHandlers() {
    if (any_opened) on_exit(end_if_compiling, nullptr);
  }
};

[[gnu::constructor]] void watch_main_thread() {
  if (thread_id() != getpid()) return;
  thread_local const BeforeExitHandlers watch;
}

/// An op casts its operands first, so a cast to float64 may be one that the user never wrote.
[[noreturn]] void refuse_float64(const BuiltinOp& kernel, const DeviceInfo& device) {
  const DType input = kernel.input_dtype;
  const char* advice =
      is_floating(input)
          ? "keep to float32, and cast any float64 tensor to it on the CPU first"
          : "integers give float64 in a division, in exp and beside floats, so cast them to "
            "float32 first";
  throw DeviceError(concat(name(kernel.op), " of ", name(input),
                           input == DType::float64 ? "" : " to float64", " cannot run on ",
                           device.properties.name, ", which lacks cl_khr_fp64; ", advice));
}

class OpenclBackend final : public Backend, Planner {
 public:
  explicit OpenclBackend(OpenDevice& device) : device_(device), info_(device.context.device()) {}

  bool synchronous() const override { return false; }
  bool computes_on_host() const override { return info_.is_cpu; }
  bool is_quick(const BuiltinOp& kernel) const override {
    return !blas::suits(kernel) && Launcher::is_ready(device_.programs, kernel);
  }
  std::unique_ptr<Program> compile(const KernelSource& source) override {
    return std::make_unique<UserProgram>(device_.programs, source);
  }
  /// An event cannot be waited for in another context.
  bool can_wait_for(const Backend& other) const override {
    const auto* peer = dynamic_cast<const OpenclBackend*>(&other);
    return peer != nullptr && &peer->device_ == &device_;
  }
  bool copy_blocks(CopyEnd to, CopyEnd from) const override {
    if (from.kind == CopyEnd::Kind::device && from.device_id != device_.context.id()) return true;
    return !info_.is_cpu && Backend::copy_blocks(to, from);
  }

  Planner* planner() override { return this; }
  std::size_t workspace_bytes(const BuiltinOp& kernel) override {
    const bool only_copies = kernel.op == Op::cast && kernel.dtype == kernel.input_dtype;
    const bool doubles = kernel.dtype == DType::float64 || kernel.input_dtype == DType::float64;
    if (doubles && !only_copies && !info_.has_float64) refuse_float64(kernel, info_);
    return blas::suits(kernel) ? blas::workspace_bytes(device_.context, kernel)
                               : Launcher::workspace_bytes(device_.programs.geometry(), kernel);
  }

  MemorySource& memory() override { return device_.memory; }
  MemorySource* pinned_memory() override { return &device_.pinned; }

  std::pair<int, int> priority_range() override {
    return info_.has_priorities ? std::pair(1, -1) : std::pair(0, 0);
  }
  std::unique_ptr<Queue> create_queue(int priority) override {
    return opencl::create_queue(device_, priority);
  }
  std::unique_ptr<Queue> borrow_queue(std::uintptr_t handle) override {
    return opencl::borrow_queue(device_, handle);
  }

  void halt() noexcept override {
    if (cl::spoiled_by_fork()) return;
    if (!Compilation::any_under_way()) halt_calls();
    if (Compilation::any_under_way()) on_exit(end_at_once, nullptr);
  }

 private:
  OpenDevice& device_;
  const DeviceInfo& info_;
};

class OpenclDriver final : public Driver {
 public:
  DeviceCount enumerate() override {
    return {static_cast<int>(installed().devices.size()), installed().note};
  }
  bool counting_spoils_forks() const override { return true; }
  DeviceProperties describe(int id) override { return installed().devices.at(id).properties; }
  std::unique_ptr<Backend> open(int id) override {
    any_opened = true;
    return std::make_unique<OpenclBackend>(OpenDevice::of(id));
  }
};

}  // namespace

OpenDevice& OpenDevice::of(int id) {
  const cl::Calls refuses_after_a_fork;
  static std::mutex mutex;
  static auto& devices = *new std::map<int, OpenDevice*>;
  const std::lock_guard lock(mutex);
  OpenDevice*& device = devices[id];
  if (device == nullptr) device = new OpenDevice{Context(id)};
  return *device;
}

std::unique_ptr<Driver> make_driver() { return std::make_unique<OpenclDriver>(); }

}  // namespace devhal::detail::opencl
