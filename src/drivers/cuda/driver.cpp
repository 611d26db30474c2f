#include "drivers/cuda/driver.h"

#include "base/last_error.h"
#include "base/text.h"
#include "drivers/cuda/device_count.h"
#include "drivers/cuda/program.h"
#include "drivers/cuda/queue.h"

namespace devhal::detail::cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int id) : gpu_(Gpu::open(id)) {}

  bool synchronous() const override { return false; }
  bool is_quick(const BuiltinOp& kernel) const override {
    if (Blas::handles(kernel)) return gpu_->blas.warm(kernel.dtype);
    return gpu_->modules.find({kernel.op, kernel.dtype, kernel.input_dtype}) != nullptr;
  }
  std::unique_ptr<Program> compile(const KernelSource& source) override {
    return std::make_unique<CudaProgram>(gpu_->context, source);
  }
  bool can_wait_for(const Backend& other) const override {
    return dynamic_cast<const CudaBackend*>(&other) != nullptr;
  }

  MemorySource& memory() override { return gpu_->memory; }
  MemorySource* pinned_memory() override { return &gpu_->pinned; }

  void share_memory_with(Backend& peer) override {
    gpu_->share_memory_with(*static_cast<CudaBackend&>(peer).gpu_);
  }

  std::pair<int, int> priority_range() override {
    const CurrentBesideCapture cuda(gpu_->context);
    std::pair<int, int> range;
    cuda->cuCtxGetStreamPriorityRange(&range.first, &range.second);
    return range;
  }
  std::unique_ptr<Queue> create_queue(int priority) override {
    return cuda::create_queue(*gpu_, priority);
  }
  std::unique_ptr<Queue> borrow_queue(std::uintptr_t handle) override {
    return cuda::borrow_queue(*gpu_, handle);
  }

  bool drain() override {
    const std::lock_guard no_capture(gpu_->draining);
    const CurrentBesideCapture cuda(gpu_->context);
    return cu::succeeds<cu::Result::stream_capture_unsupported>(cuda->cuCtxSynchronize);
  }

  void halt() noexcept override {
    if (!cu::spoiled_by_fork()) halt_calls();
  }

 private:
  std::shared_ptr<Gpu> gpu_;
};

class CudaDriver final : public Driver {
 public:
  DeviceCount enumerate() override { return count_devices(); }
  DeviceProperties describe(int id) override { return describe_gpu(id); }
  std::unique_ptr<Backend> open(int id) override { return std::make_unique<CudaBackend>(id); }

  /// Kernels are compiled when they are first used, so these are the ones that NVRTC knows.
  std::vector<std::string> arch_list() override {
    const QuietErrors quiet;
    std::vector<std::string> names;
    try {
      for (const int capability : Compiler::installed().capabilities()) {
        names.push_back(concat("sm_", capability));
      }
    } catch (const DeviceError&) {
      return {};
    }
    return names;
  }
};

}  // namespace

std::unique_ptr<Driver> make_driver() { return std::make_unique<CudaDriver>(); }

}  // namespace devhal::detail::cuda
