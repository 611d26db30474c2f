#pragma once

#include <memory>

#include "core/memory_source.h"

namespace devhal::detail::cpu {

/// Anonymous memory, in huge pages where the system allows. It offers virtual memory unless the
/// kernel cannot move pages (before Linux 5.7) or the address space is limited (`ulimit -v`).
std::unique_ptr<MemorySource> make_host_memory();

}  // namespace devhal::detail::cpu
