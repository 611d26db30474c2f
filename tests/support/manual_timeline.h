#pragma once

#include <algorithm>

#include "core/point.h"

namespace devhal::testing {

/// A stream's timeline that a test moves by hand. Waiting for work completes it.
class ManualTimeline final : public detail::Timeline {
 public:
  detail::Point submit() { return {this, ++submitted_}; }
  void complete(std::uint64_t seq) { completed_ = std::max(completed_.load(), seq); }
  void complete_all() { complete(submitted_); }

  bool poll(std::uint64_t seq) noexcept override { return completed() >= seq; }
  void await(std::uint64_t seq) override { complete(seq); }
};

}  // namespace devhal::testing
