#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "devhal/export.h"

namespace devhal::detail {

/// A program's allocations and frees, in order.
class Trace {
 public:
  struct Event {
    std::size_t slot;   ///< Names the block. A freed block's slot is used again.
    std::size_t bytes;  ///< 0 for a free.
  };

  /// `bytes` is not 0. Returns the slot.
  std::size_t allocate(std::size_t bytes);
  void free(std::size_t slot);

  const std::vector<Event>& events() const { return events_; }
  std::size_t slots() const { return sizes_.size(); }
  /// The most requested bytes that are live at once.
  std::size_t peak_live() const { return peak_live_; }

 private:
  std::vector<Event> events_;
  std::vector<std::size_t> sizes_;
  std::vector<std::size_t> free_slots_;
  std::size_t live_ = 0;
  std::size_t peak_live_ = 0;
};

/// Reads CSV with the columns `op`, `id` and `bytes`. Throws ValueError, naming the line.
DEVHAL_API Trace parse_trace(std::string contents, std::string_view name);
Trace read_trace(const std::string& path);
/// From events whose `slot` is an id below their count. Throws ValueError if they do not pair up.
DEVHAL_API Trace make_trace(const std::vector<Trace::Event>& events);

}  // namespace devhal::detail
