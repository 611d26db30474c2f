#include "drivers/table.h"

#include <array>

#include "drivers/ascend/driver.h"
#include "drivers/cpu/driver.h"
#include "drivers/cuda/driver.h"
#include "drivers/opencl/driver.h"

namespace devhal::detail {
namespace {

template <std::unique_ptr<Driver> (*make)()>
Driver* immortal() {
  static Driver* const driver = make().release();
  return driver;
}

constexpr std::array<DeviceKind, 6> kKinds = {{
    {DeviceType::cpu, "cpu", "CPU", immortal<cpu::make_driver>},
    {DeviceType::cpu_pinned, "cpu_pinned", "CPU", nullptr},
    {DeviceType::cpu_shared, "cpu_shared", "CPU", nullptr},
    {DeviceType::gpu, "gpu", "GPU", immortal<cuda::make_driver>},
    {DeviceType::ascend, "ascend", "Ascend", immortal<ascend::make_driver>},
    {DeviceType::opencl, "opencl", "OpenCL", immortal<opencl::make_driver>},
}};

}  // namespace

std::span<const DeviceKind> device_kinds() { return kKinds; }

Driver* find_driver(DeviceType type) {
  for (const DeviceKind& kind : kKinds) {
    if (kind.type == type && kind.driver != nullptr) return kind.driver();
  }
  return nullptr;
}

}  // namespace devhal::detail
