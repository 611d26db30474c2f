#include <cstdlib>
#include <map>
#include <string>

#include "base/text.h"
#include "conformance/rig.h"
#include "drivers/table.h"

namespace devhal::test {

detail::Driver& driver_under_test() {
  const char* variable = std::getenv("DEVHAL_TEST_DEVICE");
  const std::string target = variable == nullptr ? "cpu" : detail::lower_case(variable);
  const std::map<std::string, DeviceType> types = {{"cpu", DeviceType::cpu},
                                                   {"gpu", DeviceType::gpu},
                                                   {"ascend", DeviceType::ascend},
                                                   {"opencl", DeviceType::opencl}};
  const auto type = types.find(target);
  detail::Driver* driver = type == types.end() ? nullptr : detail::find_driver(type->second);
  if (driver == nullptr) {
    throw ValueError("DEVHAL_TEST_DEVICE: this build has no driver for " + detail::quoted(target));
  }
  return *driver;
}

}  // namespace devhal::test
