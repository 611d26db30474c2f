#include "drivers/table.h"

#include <array>
#include <tuple>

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

struct Row {
  DeviceType type;
  Driver* (*driver)();
};

constexpr std::array kTable = {
    Row{DeviceType::cpu, immortal<cpu::make_driver>},
    Row{DeviceType::gpu, immortal<cuda::make_driver>},
    Row{DeviceType::ascend, immortal<ascend::make_driver>},
    Row{DeviceType::opencl, immortal<opencl::make_driver>},
};

constexpr auto kTypes = std::apply([](auto... rows) { return std::array{rows.type...}; }, kTable);

}  // namespace

Driver* find_driver(DeviceType type) {
  for (const Row& row : kTable) {
    if (row.type == type) return row.driver();
  }
  return nullptr;
}

std::span<const DeviceType> driver_types() { return kTypes; }

}  // namespace devhal::detail
