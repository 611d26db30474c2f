#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tools/replay/workload.h"

namespace devhal::bench {

/// The names of the made-up workloads, which differ from each other in character.
std::vector<std::string> synthetic_names();

/// A made-up workload by its name, or else the one in that file, which run.py has packed.
detail::Workload load_workload(const std::string& name, unsigned seed = 1);

}  // namespace devhal::bench
