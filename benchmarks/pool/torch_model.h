#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "tools/replay/workload.h"

namespace devhal::bench {

/// The peak reserved bytes of a model of PyTorch's caching allocator: its rules for rounding,
/// splitting and releasing, not its code. Nothing if the workload does not finish under `limit`.
std::optional<std::size_t> torch_model_peak(const detail::Workload& workload, bool expandable,
                                            std::size_t limit = SIZE_MAX / 2);

}  // namespace devhal::bench
