#include <algorithm>
#include <cstring>

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#include "drivers/cpu/kernels.h"
#include "drivers/cpu/streaming.h"

namespace devhal::detail::cpu {

void stream_bytes(std::byte* to, const std::byte* from, std::int64_t bytes) {
#if defined(__x86_64__)
  const std::int64_t head = std::min(bytes, bytes_to_line(to));
  if (head > 0) std::memcpy(to, from, static_cast<std::size_t>(head));
  for (to += head, from += head, bytes -= head; bytes >= 64; to += 64, from += 64, bytes -= 64) {
    for (int i = 0; i < 4; ++i) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to) + i,
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from) + i));
    }
  }
#endif
  if (bytes > 0) std::memcpy(to, from, static_cast<std::size_t>(bytes));
}

void end_streaming() {
#if defined(__x86_64__)
  _mm_sfence();
#endif
}

void run_copy(std::byte* to, const std::byte* from, std::size_t bytes, Team& team) {
  const auto total = static_cast<std::int64_t>(bytes);
  team.run(ceil_div(total, kChunkBytes), [&](std::int64_t chunk) {
    const std::int64_t start = chunk * kChunkBytes;
    const std::int64_t count = std::min(kChunkBytes, total - start);
    if (total >= kStreamedBytes) {
      stream_bytes(to + start, from + start, count);
      end_streaming();
    } else {
      std::memcpy(to + start, from + start, static_cast<std::size_t>(count));
    }
  });
}

}  // namespace devhal::detail::cpu
