#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "devhal/detail/interpreter.h"
#include "devhal/device.h"
#include "devhal/export.h"
#include "devhal/stream.h"

// For the language front ends that ship with the library. Not a stable interface.

namespace devhal::detail {

/// A `synchronize` in two halves, for an event loop. It is for the work queued when it is made.
class DEVHAL_API Completion {
 public:
  explicit Completion(const Stream& stream);
  explicit Completion(const Event& event);
  ~Completion();
  Completion(const Completion&) = delete;
  Completion& operator=(const Completion&) = delete;

  bool ready() const;
  /// Has a background thread call `wake` once the work is complete, unless `cancel` or the
  /// destructor comes first. One thread serves the whole process, so `wake` must be brief.
  void notify(std::function<void()> wake);
  void cancel() noexcept;
  /// Throws what `synchronize` would. Once the work is complete, it does not block.
  void finish() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Says that a queued function keeps one reference to the block of each region, for at least the
/// life of this object. Built-in work keeps none, but a function may let its views escape. Once
/// no other references are left, the block counts as memory that only queued work holds.
class DEVHAL_API Holds {
 public:
  /// First waits, if queued work alone holds too much.
  Holds(const std::vector<Region>& reads, const std::vector<Region>& writes);
  ~Holds();
  Holds(const Holds&) = delete;
  Holds& operator=(const Holds&) = delete;

  /// The size of the whole blocks.
  std::size_t bytes() const;

 private:
  SmallVector<Allocation*, 4> blocks_;
};

/// The first device of each driver, whether or not the machine has one.
DEVHAL_API std::vector<Device> first_devices();

/// The number of a source line: the same for the same line, and 0 once there are too many.
DEVHAL_API std::uint32_t add_site(const std::string& file, int line, const std::string& function);

DEVHAL_API bool is_tracing() noexcept;
/// Begins a range of the trace, within the range `outer` if that is not 0. Returns its number, or 0
/// if it is not recorded.
DEVHAL_API std::uint64_t begin_range(std::string_view name, std::uint64_t outer) noexcept;
/// Any thread may end a range, in any order.
DEVHAL_API void end_range(std::uint64_t range) noexcept;
/// From a launched function that has got the interpreter's lock: gives it a name in the trace.
DEVHAL_API void name_running_function(std::string_view name);
/// Reads "4096" or "512MiB". Throws ValueError, which begins with `what`.
DEVHAL_API std::size_t parse_size(std::string_view what, std::string_view text);

/// Runs the queued work before a program's exit handlers. Work that makes no progress for five
/// seconds is left for `prepare_exit`, since it may be waiting for one of them. Returns false if
/// the wait is interrupted.
DEVHAL_API bool drain_for_exit() noexcept;
/// Prepares for exit, in place of the library's own exit handler, and prints the failures that
/// nobody saw. A normal exit drains the queues. An `abrupt` one, or one that is interrupted, drops
/// the work that has not started and gives the rest two seconds. Returns whether all work ran.
DEVHAL_API bool prepare_exit(bool abrupt) noexcept;

/// Declares that this process is ending normally, so that its handles in flight last while the
/// process `awaited_pid` lives. With 0, and at an `exit` without this call, that is its parent.
DEVHAL_API void leave_shared(int awaited_pid) noexcept;

}  // namespace devhal::detail
