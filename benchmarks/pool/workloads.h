#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tools/replay/trace.h"

namespace devhal::bench {

/// The names of the made-up traces, which differ from each other in character.
std::vector<std::string> synthetic_names();

/// A made-up trace by its name, or else the trace in that file.
detail::Trace load_trace(const std::string& name, unsigned seed = 1);

}  // namespace devhal::bench
