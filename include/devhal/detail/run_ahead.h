#pragma once

#include <cstddef>

namespace devhal::detail {

/// The host may always run ahead of its streams by this many bytes that only queued work needs.
inline constexpr std::size_t kLeastRunAhead = std::size_t{256} << 20;

}  // namespace devhal::detail
