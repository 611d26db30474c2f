#pragma once

#include <string>

#include "core/kernel.h"

namespace devhal::detail::cpu {

/// Compiles `text` for this processor with the system's C++ compiler, unless the disk cache has it,
/// and loads it for good. Returns the address of `symbol`. Throws ValueError for a fault in the
/// `source`, and DeviceError if there is no compiler.
void* compile_and_load(const KernelSource& source, const std::string& text, const char* symbol);

}  // namespace devhal::detail::cpu
