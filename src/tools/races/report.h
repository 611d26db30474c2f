#pragma once

#include <string>

#include "core/use.h"
#include "tools/races/shadow.h"

namespace devhal::detail::races {

struct Race {
  Touch first;
  std::string first_stream;
  Touch second;
  std::string second_stream;
  const Allocation* block;
  bool another_thread_waited;
};

/// What RaceError says.
std::string describe(const Race& race);

}  // namespace devhal::detail::races
