#pragma once

#include <cstdint>
#include <span>

#include "core/builtin_op.h"
#include "devhal/diagnostics.h"

// The process's least-recently-used cache of what ops work out before they are queued. Any thread
// may call. Plans are copied out, so an eviction takes nothing from queued work.

namespace devhal::detail {

inline constexpr std::size_t kDefaultOpCacheCapacity = 20'000;

/// Everything that a plan depends on.
class OpKey {
 public:
  enum class Kind : std::uint8_t { broadcast, workspace };

  explicit OpKey(Kind kind) { add(static_cast<std::int64_t>(kind)); }

  void add(std::int64_t word) {
    words_.push_back(word);
    hash_ = (hash_ ^ static_cast<std::uint64_t>(word)) * 0x9e3779b97f4a7c15U;
    hash_ ^= hash_ >> 32;
  }
  void add(std::span<const std::int64_t> list) {
    add(std::ssize(list));
    for (const std::int64_t word : list) add(word);
  }

  std::uint64_t hash() const { return hash_; }
  friend bool operator==(const OpKey&, const OpKey&) = default;

 private:
  std::uint64_t hash_ = 1;
  SmallVector<std::int64_t, 12> words_;
};

/// Each kind of key uses the fields that it needs.
struct OpPlan {
  SmallVector<std::int64_t, 4> shape;
  SmallVector<Axis, 2> axes;
  std::size_t workspace_bytes = 0;
};

/// Returns false on a miss.
bool find_plan(const OpKey& key, OpPlan& plan);
void keep_plan(const OpKey& key, const OpPlan& plan);

/// `capacity` is not 0.
void set_op_cache_capacity(std::size_t capacity);
OpCacheInfo op_cache_state();

}  // namespace devhal::detail
