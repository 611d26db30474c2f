#include <algorithm>
#include <cstring>

#include "drivers/cpu/kernels.h"

namespace devhal::detail::cpu {

void run_copy(std::byte* to, const std::byte* from, std::size_t bytes, const Loops& loops,
              Team& team) {
  const auto total = static_cast<std::int64_t>(bytes);
  team.run(ceil_div(total, kChunkBytes), [&](std::int64_t chunk) {
    const std::int64_t start = chunk * kChunkBytes;
    const std::int64_t count = std::min(kChunkBytes, total - start);
    loops.cast(DType::uint8, DType::uint8)(to + start, from + start, nullptr, count);
  });
}

}  // namespace devhal::detail::cpu
