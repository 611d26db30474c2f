#include "drivers/cpu/scratch.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <new>

#include "base/spin.h"
#include "base/text.h"
#include "devhal/error.h"

namespace devhal::detail::cpu {
namespace {

constexpr std::int64_t kRecycled = 1 << 20;
constexpr std::align_val_t kAlignment{64};

struct alignas(kCacheLine) Slot {
  std::atomic<std::byte*> block{nullptr};
};

/// Each core keeps one block, which is likely to be in its cache. No lock, so a fork is harmless.
std::atomic<std::byte*>& spare() {
  static constinit std::array<Slot, 256> slots{};
  return slots[static_cast<unsigned>(sched_getcpu()) % slots.size()].block;
}

}  // namespace

std::byte* Scratch::take() const noexcept {
  std::byte* block = bytes_ <= kRecycled ? spare().exchange(nullptr) : nullptr;
  if (block != nullptr) return block;
  const auto size = static_cast<std::size_t>(std::max(bytes_, kRecycled));
  return static_cast<std::byte*>(::operator new(size, kAlignment, std::nothrow));
}

void Scratch::give_back() noexcept {
  ::operator delete(bytes_ <= kRecycled ? spare().exchange(data_) : data_, kAlignment);
}

void throw_no_scratch(Op op, std::int64_t bytes) {
  throw OutOfMemoryError(concat(name(op), ": the system refused ",
                                format_bytes(static_cast<std::size_t>(bytes)),
                                " of working memory; free some tensors or call empty_cache()"));
}

}  // namespace devhal::detail::cpu
