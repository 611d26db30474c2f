#include "drivers/ascend/driver.h"

#include "base/last_error.h"
#include "drivers/ascend/copy.h"
#include "drivers/ascend/ops.h"
#include "drivers/ascend/queue.h"
#include "drivers/ascend/startup.h"
#include "drivers/common/signals.h"

namespace devhal::detail::ascend {
namespace {

class AscendBackend final : public Backend, Planner {
 public:
  explicit AscendBackend(Chip& chip) : chip_(chip) {}

  bool synchronous() const override { return false; }
  bool is_quick(const BuiltinOp& kernel) const override {
    return ascend::is_quick(chip_.context, kernel);
  }
  /// An event cannot be waited for on another device.
  bool can_wait_for(const Backend& other) const override {
    const auto* peer = dynamic_cast<const AscendBackend*>(&other);
    return peer != nullptr && &peer->chip_ == &chip_;
  }
  bool copy_blocks(CopyEnd to, CopyEnd from) const override {
    return !can_queue_copy(chip_, to, from);
  }

  Planner* planner() override { return this; }
  std::size_t workspace_bytes(const BuiltinOp& kernel) override {
    return ascend::workspace_bytes(chip_.context, kernel);
  }

  MemorySource& memory() override { return chip_.memory; }
  MemorySource* pinned_memory() override { return &chip_.pinned; }

  std::unique_ptr<Queue> create_queue(int /*priority*/) override {
    return ascend::create_queue(chip_);
  }
  std::unique_ptr<Queue> borrow_queue(std::uintptr_t handle) override {
    return ascend::borrow_queue(chip_, handle);
  }

  bool drain() override {
    Current(chip_.context)->aclrtSynchronizeDevice();
    return true;
  }

  void halt() noexcept override {
    if (!spoiled_by_fork()) halt_calls();
  }

 private:
  Chip& chip_;
};

/// ACL counts devices without `aclInit`, so the settings stay open.
Driver::DeviceCount count_devices() {
  const QuietErrors quiet;
  std::uint32_t count = 0;
  try {
    acl::api().aclrtGetDeviceCount(&count);
  } catch (const DeviceError& error) {
    return {0, error.what()};
  }
  std::string note = environment("ASCEND_RT_VISIBLE_DEVICES");
  if (!note.empty()) note = "ASCEND_RT_VISIBLE_DEVICES=" + note;
  if (count == 0 && note.empty()) note = "CANN sees no device; check npu-smi info";
  return {static_cast<int>(count), note};
}

class AscendDriver final : public Driver {
 public:
  DeviceCount enumerate() override {
    static const auto* const counted = new DeviceCount(count_devices());
    return *counted;
  }

  /// ACL tells a size only through a context. A machine's chips are all of one kind.
  DeviceProperties describe(int id) override {
    Chip* chip = Chip::find_similar(id);
    return {.name = chip_name(), .total_memory = chip != nullptr ? chip->memory.info().total : 0};
  }

  std::unique_ptr<Backend> open(int id) override {
    const SignalGuard signals(reinterpret_cast<const void*>(acl::api().aclInit.attempt));
    start(settings_);
    return std::make_unique<AscendBackend>(Chip::open(id));
  }

  void set_startup(const StartupSettings& settings) override { settings_ = settings; }
  bool started() override { return ascend::started(); }

 private:
  StartupSettings settings_;
};

}  // namespace

std::unique_ptr<Driver> make_driver() { return std::make_unique<AscendDriver>(); }

}  // namespace devhal::detail::ascend
