#include "pool/stats.h"

#include <algorithm>
#include <functional>

#include "base/text.h"
#include "pool/records.h"

namespace devhal::detail {

std::size_t PoolStats::allocated() const {
  std::size_t bytes = 0;
  for (const auto& arena : arenas_) bytes += arena->allocated;
  return bytes;
}

std::size_t PoolStats::pending() const {
  std::size_t bytes = 0;
  arenas_.for_each_heap([&](const Heap& heap) { bytes += heap.pending_bytes(); });
  return bytes;
}

std::size_t PoolStats::demand() const {
  std::size_t bytes = 0;
  for (const auto& arena : arenas_) bytes += arena->demand;
  return bytes;
}

void PoolStats::forget_demand() {
  for (const auto& arena : arenas_) arena->demand = arena->allocated;
}

void PoolStats::add_live(const Block& block) {
  Arena& arena = *block.arena;
  arena.allocated += charge_of(block.bytes);
  arena.demand = std::max(arena.demand, arena.allocated);
  peak_allocated_ = std::max(peak_allocated_, allocated());
  share_headroom();
}

void PoolStats::add_reserved(Address address, std::size_t bytes) {
  reserved_ += bytes;
  note_span(address, bytes, true);
  peak_reserved_ = std::max(peak_reserved_, reserved_);
  tell(listener_, PoolChange::reserved, address, bytes);
}

void PoolStats::remove_reserved(Address address, std::size_t bytes) {
  reserved_ -= bytes;
  note_span(address, bytes, false);
  tell(listener_, PoolChange::released, address, bytes);
}

void PoolStats::reset_peak_allocated() {
  peak_allocated_ = allocated();
  share_headroom();
}

/// An arena that its threads have left gets none.
void PoolStats::share_headroom() {
  std::size_t busy = 0;
  for (const auto& arena : arenas_) busy += arena->last_thread != nullptr ? 1 : 0;
  const std::size_t share = (peak_allocated_ - allocated()) / std::max<std::size_t>(busy, 1);
  for (const auto& arena : arenas_) {
    arena->ceiling = arena->allocated + (arena->last_thread != nullptr ? share : 0);
  }
}

MemoryStats PoolStats::stats() const {
  return {.allocated = allocated(),
          .pending = pending(),
          .idle = idle(),
          .reserved = reserved_,
          .peak_allocated = peak_allocated_,
          .peak_reserved = peak_reserved_};
}

void PoolStats::note_span(Address address, std::size_t bytes, bool reserved) noexcept {
  try {
    RangeMap<bool>& offsets = spans_[address.handle];
    offsets.assign({address.offset, address.offset + bytes}, reserved);
    if (offsets.empty()) spans_.erase(address.handle);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): only the listing is wrong.
  }
}

std::vector<Span> PoolStats::spans() const {
  std::vector<Span> spans;
  for (const auto& entry : spans_) {
    entry.second.visit(kAllBytes, [&](ByteRange range, bool /*reserved*/) {
      spans.push_back({{entry.first, range.begin}, range.end - range.begin});
    });
  }
  return spans;
}

std::vector<MemorySegment> PoolStats::segments() const {
  std::vector<MemorySegment> segments;
  for (const Span& each : spans()) segments.push_back({each.address.flat(), each.bytes});
  return segments;
}

std::string PoolStats::describe() const {
  constexpr std::size_t kShown = 5;
  std::vector<std::size_t> sizes;
  std::size_t lodged = 0;
  for (const auto& arena : arenas_) {
    for (const Block& block : arena->blocks()) {
      if (block.state == BlockState::used) sizes.push_back(block.bytes);
      if (block.state == BlockState::asleep && lodges(block, arenas_.side())) lodged += block.size;
    }
  }
  std::string text = concat(format_bytes(allocated()), " live in ", sizes.size(),
                            sizes.size() == 1 ? " block, " : " blocks, ", format_bytes(pending()),
                            " pending, ", format_bytes(idle()), " cached.");
  if (lodged != 0) {
    text += concat(" Sleeping MemPools keep ", format_bytes(lodged),
                   " of that, for their tensors that share pages; drop those.");
  }
  const auto shown = sizes.begin() + static_cast<std::ptrdiff_t>(std::min(kShown, sizes.size()));
  std::partial_sort(sizes.begin(), shown, sizes.end(), std::greater());
  for (auto size = sizes.begin(); size != shown; ++size) {
    text += concat(size == sizes.begin() ? " Largest live blocks: " : " ", format_bytes(*size),
                   size + 1 == shown ? "." : ",");
  }
  return text;
}

}  // namespace devhal::detail
