#pragma once

#include "core/driver.h"
#include "standins/common/control.h"

namespace devhal::test {

/// Holds a driver's queue on the stand-in's side, until the end of the scope.
class Gate {
 public:
  explicit Gate(detail::Queue& queue) : gate_(standin_close_gate(queue.native_handle())) {}
  ~Gate() { standin_open_gate(gate_); }

 private:
  std::int64_t gate_;
};

}  // namespace devhal::test
