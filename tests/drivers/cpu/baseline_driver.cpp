// Runs the conformance suite on the loops that the oldest processors get.

#include "conformance/rig.h"
#include "drivers/cpu/driver.h"
#include "drivers/cpu/simd/loops.h"

namespace devhal::test {

detail::Driver& driver_under_test() {
  static const auto driver = detail::cpu::make_driver(*detail::cpu::supported_loops().front());
  return *driver;
}

}  // namespace devhal::test
