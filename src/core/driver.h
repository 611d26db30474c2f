#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/address.h"
#include "core/builtin_op.h"
#include "core/kernel.h"
#include "core/memory_source.h"
#include "devhal/device.h"
#include "devhal/error.h"

// What a driver implements. A driver knows nothing of streams, tensors or hazards. It never runs
// a user's function, and never waits for work that it has not been given yet: the runtime holds
// such work back on the stream's own thread. Calls throw DeviceError, and leave the calling
// thread's vendor state (a current context, say) as they found it.
//
// Any call to an asynchronous device may be held up by that device's work, so the runtime releases
// the front end's lock first. A call throws OutOfMemoryError only if repeating it is harmless: the
// runtime gives the driver its idle memory, and calls once more.

namespace devhal::detail {

/// An error after which nothing on the device can be trusted. The runtime fails the device.
class FatalDeviceError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// A place in a queue. Any thread may use or drop it, complete or not, even after its queue is
/// gone. The runtime waits by polling, so that every wait can time out and be interrupted.
class Marker {
 public:
  virtual ~Marker() = default;

  /// Whether all work queued before the marker is complete. Never blocks.
  virtual bool poll() = 0;
  /// Signed milliseconds. Both markers are timed, complete and of one Backend.
  virtual double elapsed_until(Marker& end) = 0;
};

/// One side of a copy.
struct CopyEnd {
  enum class Kind : std::uint8_t {
    device,    ///< Of the queue's device or, for the source, of another device of its driver.
    pinned,    ///< From `pinned_memory()` of any device of the queue's driver.
    pageable,  ///< Any other host memory.
  };

  Address address;
  Kind kind = Kind::device;
  int device_id = 0;  ///< For `Kind::device`.
};

/// Scratch memory of the device that one kernel has to itself until it is complete.
struct Workspace {
  Address address;
  std::size_t bytes = 0;
};

/// For a device whose kernels need workspaces, or that lacks some kernels. Any thread may call.
class Planner {
 public:
  /// The workspace that a kernel needs. It depends on the addresses only through their remainders
  /// modulo `kAlignment` and on which of them are equal, so the runtime caches it. Throws
  /// DeviceError if the device lacks the kernel. Queues nothing.
  virtual std::size_t workspace_bytes(const BuiltinOp& builtin) = 0;

  static constexpr std::size_t kAlignment = 256;

 protected:
  ~Planner() = default;
};

/// What a driver keeps between the calls of `Queue::launch_batch`. Any thread may drop it, even
/// while its work is queued.
class Batch {
 public:
  virtual ~Batch() = default;
};

/// Runs work in the order given. One thread at a time gives work, but any thread may call `record`,
/// `idle` and `probe` at any time. Work starts with no further call. The runtime destroys a queue
/// only when its work is complete or its device has failed.
class Queue {
 public:
  virtual ~Queue() = default;

  virtual void launch(const BuiltinOp& builtin) = 0;
  /// For a kernel that `Backend::planner` says needs a workspace.
  virtual void launch_in(Workspace /*workspace*/, const BuiltinOp& builtin) { launch(builtin); }
  /// The program is one that this queue's `Backend::compile` made.
  virtual void launch_kernel(const KernelLaunch& /*launch*/) {}
  /// The ends do not overlap, and `bytes` is not 0. Memory stays valid until the copy is
  /// complete. The call may block until then if `Backend::copy_blocks` says so.
  virtual void copy(CopyEnd to, CopyEnd from, std::size_t bytes) = 0;
  /// Queues in one call to the vendor what `give` queues in many. `give` calls this queue to launch
  /// and to copy without blocking, in the same way each time for the same `batch`, which begins as
  /// null. If it returns false or throws, nothing is queued, and the runtime makes those calls.
  virtual bool launch_batch(std::unique_ptr<Batch>& /*batch*/,
                            const std::function<void()>& /*give*/) {
    return false;
  }
  /// Readies the calling thread, which is the runtime's own, for a user's calls to the vendor.
  virtual void prepare_thread() {}

  /// Whether all work given so far is complete, its owner's native work included. Never blocks.
  /// (A new marker cannot tell: it takes a moment to complete even on an idle queue.)
  virtual bool idle() = 0;
  /// False if the vendor cannot be asked about a queue. Then `idle` covers native work only up to
  /// the latest marker.
  virtual bool sees_native_work() const { return true; }
  /// Like `idle`, but it always covers native work, and may take a moment to find out.
  virtual bool probe() { return idle(); }
  /// A marker after all work given so far.
  virtual std::shared_ptr<Marker> record(bool timed) = 0;
  /// Makes later work run after a marker, without blocking. See `Backend::can_wait_for`.
  virtual void wait(Marker& marker) = 0;

  /// The vendor's handle, or 0 if there is none.
  virtual std::uintptr_t native_handle() const { return 0; }
  /// Equal for queues over the same native stream, or 0 if there is none. A later stream may get
  /// the same number only if all work of the earlier one is complete. Makes no call to the vendor.
  virtual std::uint64_t identity() const { return 0; }
  /// Whether the native stream's owner may destroy it while this queue exists. Such a queue is
  /// called only on behalf of a user who names it, and its backend implements `drain`.
  virtual bool may_vanish() const { return false; }
  /// Whether the handle, which the user has just named, is now that of a later native stream.
  virtual bool replaced() const { return false; }
  /// Whether the owner is capturing the stream into a graph. `record` then covers no new work.
  virtual bool captured() const { return false; }
};

/// An open device. It outlives its queues, markers and memory. Any thread may call.
class Backend {
 public:
  virtual ~Backend() = default;

  /// True if queues do the work inside each call, so that it is complete on return.
  virtual bool synchronous() const = 0;
  /// Whether the device's work runs on the host's cores, so that a spinning wait would slow it.
  virtual bool computes_on_host() const { return synchronous(); }
  /// Whether a call to `launch` is so short that waking another thread for it costs more.
  virtual bool is_quick(const BuiltinOp& builtin) const = 0;
  /// The same for `launch_kernel`.
  virtual bool is_quick_kernel(const KernelLaunch& /*launch*/) const { return true; }
  /// Throws ValueError for a fault in the user's source.
  virtual std::unique_ptr<Program> compile(const KernelSource& source) {
    throw DeviceError(source.name +
                      ": this device cannot compile kernels; queue its vendor's ops or your own "
                      "binaries with Stream.enqueue");
  }
  /// Whether this device's queues can wait for the markers of `other`, which may be itself or
  /// belong to another driver.
  virtual bool can_wait_for(const Backend& other) const = 0;

  /// Whether `Queue::copy` may block until the queue's earlier work is complete.
  virtual bool copy_blocks(CopyEnd to, CopyEnd from) const {
    return to.kind == CopyEnd::Kind::pageable || from.kind == CopyEnd::Kind::pageable;
  }
  /// Whether it runs a matmul that has a `half_input`.
  virtual bool mixes_halves() const { return false; }
  /// Null if the device runs every kernel, with no workspace.
  virtual Planner* planner() { return nullptr; }

  virtual MemorySource& memory() = 0;
  /// Host memory that the device copies to and from without blocking. Null if it has none.
  virtual MemorySource* pinned_memory() { return nullptr; }

  /// Lets the kernels of this device and of another of its driver reach each other's memory, where
  /// the hardware allows.
  virtual void share_memory_with(Backend& /*peer*/) {}

  /// The least and the most urgent priority that it tells apart.
  virtual std::pair<int, int> priority_range() { return {0, 0}; }
  /// A lower number is more urgent. The driver clamps it to that range.
  virtual std::unique_ptr<Queue> create_queue(int priority) = 0;
  /// A queue over a vendor's stream that someone else owns. Null if the driver has no such
  /// thing; ValueError if the handle is not a stream of this device.
  virtual std::unique_ptr<Queue> borrow_queue(std::uintptr_t /*native_handle*/) { return nullptr; }

  /// Blocks until all work that any library has given the device so far is complete. Returns false
  /// at once if a graph capture is under way, which the attempt may ruin.
  virtual bool drain() { return true; }

  /// The process is exiting with work under way. On return no thread is in, or will enter, code
  /// that a library's exit handlers could pull from under it; such threads sleep for ever.
  virtual void halt() noexcept {}
};

/// The settings that a vendor's library reads once, when it starts.
struct StartupSettings {
  std::size_t cached_ops = 0;  ///< 0 for the vendor's default.
  bool errors_by_thread = false;
  std::string dump_folder;  ///< Empty for no dumps. It need not exist yet.
  bool chosen = false;      ///< Whether the user set any of these.
};

/// One kind of device. Making it loads nothing. Any thread may call.
class Driver {
 public:
  struct DeviceCount {
    int count = 0;
    /// With no device, why not and what to do. Otherwise what limits the count, if anything.
    std::string note;
  };

  virtual ~Driver() = default;

  /// Opens nothing, and does not throw.
  virtual DeviceCount enumerate() = 0;
  /// Whether children that are forked after `enumerate` cannot use the driver. The runtime then
  /// counts its devices only when the user names them.
  virtual bool counting_spoils_forks() const { return false; }
  /// Does not open the device. The id is below the count, here and in `open`.
  virtual DeviceProperties describe(int id) = 0;
  virtual std::vector<std::string> arch_list() { return {}; }
  virtual std::unique_ptr<Backend> open(int id) = 0;

  /// The most host threads that may compute at once; 0 for the driver's default.
  virtual void set_threads(int /*threads*/) {}
  /// Never called at the same time as `open`.
  virtual void set_startup(const StartupSettings& /*settings*/) {}
  /// Whether it is too late for `set_startup` to have any effect.
  virtual bool started() { return false; }
  /// Called in the child of a fork, which has none of the driver's threads. Only host devices are
  /// used there again.
  virtual void restart_in_child() {}
};

}  // namespace devhal::detail
