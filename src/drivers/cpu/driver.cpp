#include "drivers/cpu/driver.h"

#include <chrono>
#include <climits>

#include "base/float_mode.h"
#include "drivers/cpu/compute_pool.h"
#include "drivers/cpu/kernels.h"
#include "drivers/cpu/memory/host_memory.h"
#include "drivers/cpu/memory/system.h"
#include "drivers/cpu/program.h"

namespace devhal::detail::cpu {
namespace {

using Time = std::chrono::steady_clock::time_point;

class CpuMarker final : public Marker {
 public:
  explicit CpuMarker(Time time) : time_(time) {}

  bool poll() override { return true; }
  double elapsed_until(Marker& end) override {
    const Time end_time = static_cast<CpuMarker&>(end).time_;
    return std::chrono::duration<double, std::milli>(end_time - time_).count();
  }

 private:
  Time time_;
};

class CpuQueue final : public Queue {
 public:
  CpuQueue(ComputePool& pool, const Loops& loops, int priority)
      : pool_(pool), loops_(loops), priority_(priority) {}

  void launch(const BuiltinOp& kernel) override {
    const DefaultFloatMode mode;
    Team team = is_quick(kernel) ? Team() : Team(pool_, priority_);
    run_kernel(kernel, loops_, team);
  }

  void launch_kernel(const KernelLaunch& launch) override {
    CpuProgram::of(launch).run(launch, pool_, priority_);
  }

  void copy(CopyEnd to, CopyEnd from, std::size_t bytes) override {
    Team team = is_quick_copy(bytes) ? Team() : Team(pool_, priority_);
    run_copy(to.address.pointer(), from.address.pointer(), bytes, team);
  }

  bool idle() override { return true; }

  std::shared_ptr<Marker> record(bool timed) override {
    return std::make_shared<CpuMarker>(timed ? std::chrono::steady_clock::now() : Time{});
  }

  void wait(Marker& /*marker*/) override {}

 private:
  ComputePool& pool_;
  const Loops& loops_;
  int priority_;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(ComputePool& pool, const Loops& loops) : pool_(pool), loops_(loops) {}

  bool synchronous() const override { return true; }
  bool is_quick(const BuiltinOp& kernel) const override { return cpu::is_quick(kernel); }
  bool is_quick_kernel(const KernelLaunch& launch) const override {
    return CpuProgram::of(launch).is_quick(launch);
  }
  std::unique_ptr<Program> compile(const KernelSource& source) override {
    return std::make_unique<CpuProgram>(source);
  }
  bool can_wait_for(const Backend& other) const override { return other.synchronous(); }
  bool mixes_halves() const override { return true; }
  MemorySource& memory() override { return *memory_; }
  std::pair<int, int> priority_range() override { return {INT_MAX, INT_MIN}; }
  std::unique_ptr<Queue> create_queue(int priority) override {
    return std::make_unique<CpuQueue>(pool_, loops_, priority);
  }
  void halt() noexcept override { pool_.halt(); }

 private:
  ComputePool& pool_;
  const Loops& loops_;
  std::unique_ptr<MemorySource> memory_ = make_host_memory();
};

class CpuDriver final : public Driver {
 public:
  explicit CpuDriver(const Loops& loops) : loops_(loops) {}

  DeviceCount enumerate() override { return {1, {}}; }

  DeviceProperties describe(int /*id*/) override {
    DeviceProperties properties;
    properties.name = "CPU";
    properties.multi_processor_count = usable_cores();
    properties.total_memory = system_memory().total;
    return properties;
  }

  std::unique_ptr<Backend> open(int /*id*/) override {
    return std::make_unique<CpuBackend>(pool_, loops_);
  }

  void set_threads(int threads) override {
    pool_.set_threads(threads > 0 ? threads : usable_cores());
  }

  void restart_in_child() override { pool_.restart_in_child(); }

 private:
  ComputePool pool_{usable_cores()};
  const Loops& loops_;
};

}  // namespace

std::unique_ptr<Driver> make_driver() { return make_driver(*supported_loops().back()); }

std::unique_ptr<Driver> make_driver(const Loops& loops) {
  return std::make_unique<CpuDriver>(loops);
}

}  // namespace devhal::detail::cpu
