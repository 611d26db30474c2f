#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "devhal/buffer.h"
#include "devhal/device.h"
#include "devhal/event.h"
#include "devhal/export.h"

namespace devhal {

namespace detail {
struct StreamAccessState;
struct StreamHandle;
}  // namespace detail

/// How a `Stream` is made.
struct StreamOptions {
  int priority = 0;       ///< A lower number is more urgent.
  std::string name = {};  ///< Shown in errors and timeouts, and as the thread's name.
};

/// A queue of work on one device, run in order. Copies are the same stream, and any thread may
/// use it. Dropping the last copy does not wait: queued work still runs.
///
/// The stream's thread starts when it is first needed, uses no CPU while idle, and ends after the
/// dropped stream's last work. A very small built-in op runs on the caller's thread instead if the
/// stream is idle and its inputs are ready, since waking a thread costs more.
///
/// A stream holds 2,048 pieces of waiting work, of which a wait between streams takes one. When it
/// is full, the caller blocks until half have run.
class DEVHAL_API Stream {
 public:
  /// Makes a stream, and opens the device if it is not open yet.
  explicit Stream(Device device = current_device(), StreamOptions options = {});

  /// The live stream with this id. Throws ValueError if there is none.
  static Stream from_id(std::uint64_t id, Device device = current_device());
  /// Wraps a vendor's stream, which must outlive the work queued through the wrapper.
  static Stream from_native(std::uintptr_t handle, Device device);

  /// The least and the most urgent priority that a device tells apart. Others count as the nearer.
  static std::pair<int, int> priority_range(Device device = current_device());

  /// Unique on its device. The default stream's is 0.
  std::uint64_t id() const;
  /// Where its work runs.
  Device device() const;
  /// A lower number is more urgent.
  int priority() const;
  /// The name from its options, which may be empty.
  const std::string& name() const;
  /// The vendor's handle, once the vendor has been given all work queued so far. 0 on CPU.
  std::uintptr_t native_handle() const;

  /// Whether all queued work is complete. It reports no failure.
  bool query() const;
  /// Waits for all queued work. Throws DeviceError if some failed, or TimeoutError.
  void synchronize(Timeout timeout = {}) const;

  /// Records `event` after the work queued so far, and returns it.
  Event record_event(Event event = Event()) const;
  /// Makes later work run after the event's latest record. The host does not wait.
  void wait_event(const Event& event) const;
  /// Makes later work run after all that is queued on `other` so far.
  void wait_stream(const Stream& other) const;

  /// Runs `function` on the stream's thread, in order, and after other streams' conflicting uses
  /// of `reads` and `writes`. Those must be host memory, and stay valid until it returns.
  /// The function may throw, but may not submit work or wait for any.
  void launch(std::function<void()> function, const std::vector<Region>& reads = {},
              const std::vector<Region>& writes = {}) const;
  /// The same, with a name for traces, dumps and messages. A process keeps 65,536 different
  /// names, and shows later ones as the name of the call.
  void launch(std::function<void()> function, const std::vector<Region>& reads,
              const std::vector<Region>& writes, std::string_view name) const;
  /// The same for a function that can only be moved.
  template <std::invocable Function>
    requires(!std::copy_constructible<Function>)
  void launch(Function function, const std::vector<Region>& reads = {},
              const std::vector<Region>& writes = {}, std::string_view name = {}) const {
    launch([owned = std::make_shared<Function>(std::move(function))] { std::move (*owned)(); },
           reads, writes, name);
  }

  /// Calls `function(native_handle)` on the stream's thread once the vendor has all earlier work,
  /// so that what it queues there is ordered like an op on `reads` and `writes`. Unlike
  /// `StreamAccess`, it does not wait for that work, and a graph can capture it.
  ///
  /// The device's context is current during the call. On CPU the handle is 0, and the function does
  /// the work itself. The function may throw, but may not submit work to devhal or wait for any.
  void enqueue(std::function<void(std::uintptr_t)> function, const std::vector<Region>& reads = {},
               const std::vector<Region>& writes = {}, std::string_view name = {}) const;

  friend bool operator==(const Stream&, const Stream&) = default;

 private:
  friend struct detail::StreamHandle;

  explicit Stream(std::shared_ptr<detail::StreamHandle> handle) : handle_(std::move(handle)) {}

  std::shared_ptr<detail::StreamHandle> handle_;
};

/// The stream on which a device's ops run unless another is selected.
DEVHAL_API Stream default_stream(Device device = current_device());
/// One more stream that a device keeps for ever, so that libraries can agree on one for transfers.
DEVHAL_API Stream communication_stream(Device device = current_device());
/// The stream on which this thread's ops for `device` run.
DEVHAL_API Stream current_stream(Device device = current_device());
/// Makes the stream this thread's current one for its device. The current device stays.
DEVHAL_API void set_current_stream(const Stream& stream);

/// Selects a stream and its device for this thread, until the end of the scope. A guard must end on
/// the thread that made it.
class DEVHAL_API StreamGuard {
 public:
  /// Makes `stream` and its device current.
  explicit StreamGuard(const Stream& stream);
  ~StreamGuard();
  StreamGuard(const StreamGuard&) = delete;
  StreamGuard& operator=(const StreamGuard&) = delete;
};

/// Orders work that the caller queues on `handle()` during the scope, as if it were an op that
/// reads and writes the given memory. A CPU stream has no handle: there the constructor waits
/// for the stream, and the caller does the work itself.
///
/// The work takes its place among other streams' uses when the access ends. Until then, do not use
/// that memory from another thread.
class DEVHAL_API StreamAccess {
 public:
  /// Begins the access. It blocks while the stream holds work back behind a launched function or a
  /// copy from ordinary host memory.
  StreamAccess(Stream stream, std::vector<Region> reads, std::vector<Region> writes);
  /// The same, with a name for traces and messages.
  StreamAccess(Stream stream, std::vector<Region> reads, std::vector<Region> writes,
               std::string_view name);
  /// Calls `finish`, as failed if an exception ends the scope. A failed device shows at the next
  /// wait instead.
  ~StreamAccess();
  StreamAccess(const StreamAccess&) = delete;
  StreamAccess& operator=(const StreamAccess&) = delete;

  /// The vendor's stream, on which to queue the work. 0 on CPU.
  std::uintptr_t handle() const { return handle_; }
  /// Ends the access early. If the work `failed`, what it should have written is poisoned, as
  /// `DeviceError` describes.
  void finish(bool failed = false);

 private:
  std::unique_ptr<detail::StreamAccessState> state_;  ///< Null once it is finished.
  std::uintptr_t handle_ = 0;
};

}  // namespace devhal
