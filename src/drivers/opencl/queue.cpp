#include "drivers/opencl/queue.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <tuple>

#include "base/text.h"
#include "drivers/opencl/blas.h"
#include "drivers/opencl/compilation.h"
#include "drivers/opencl/launcher.h"
#include "drivers/opencl/sub_buffers.h"
#include "drivers/opencl/user_program.h"

namespace devhal::detail::opencl {
namespace {

using Kind = CopyEnd::Kind;
using SharedEvent = std::shared_ptr<Event>;

/// Queues a copy within one context, or between it and the host.
SharedEvent queue_copy(DeviceMemory& memory, cl::Queue queue, CopyEnd to, CopyEnd from,
                       std::size_t bytes) {
  const SubBuffers sub_buffers(memory, to, from, bytes);
  const Address target = to.address, source = from.address;
  const auto command = [&](const cl::Calls& cl, cl::Event* made) {
    if (from.kind != Kind::device) {
      cl->clEnqueueWriteBuffer(queue, buffer_of(target), 0, target.offset, bytes, source.pointer(),
                               0, nullptr, made);
    } else if (to.kind != Kind::device) {
      cl->clEnqueueReadBuffer(queue, buffer_of(source), 0, source.offset, bytes, target.pointer(),
                              0, nullptr, made);
    } else {
      cl->clEnqueueCopyBuffer(queue, buffer_of(source), buffer_of(target), source.offset,
                              target.offset, bytes, 0, nullptr, made);
    }
  };
  try {
    return Event::of(queue, command);
  } catch (const FatalDeviceError&) {
    // The flush failed, but the copy is queued, and the error lets the host free its memory.
    if (to.kind != Kind::device || from.kind != Kind::device) cl::Calls()->clFinish.attempt(queue);
    throw;
  }
}

/// A marker after all of a queue's commands or, if one is given, after an event.
SharedEvent queue_marker(cl::Queue queue, cl::Event after = nullptr) {
  return Event::of(queue, [&](const cl::Calls& cl, cl::Event* made) {
    cl->clEnqueueMarkerWithWaitList(queue, after != nullptr ? 1 : 0,
                                    after != nullptr ? &after : nullptr, made);
  });
}

/// OpenCL cannot be asked about a queue, only about its commands. So this keeps the event of the
/// last one, which also serves as a marker until others can queue commands too.
class CommandQueue final : public Queue {
 public:
  CommandQueue(OpenDevice& device, cl::Owned<cl::Queue> queue, bool borrowed, bool takes_times)
      : device_(device),
        queue_(std::move(queue)),
        clock_queue_(takes_times ? nullptr : device.context.create_queue(0)),
        launcher_(device.programs, queue_.get()),
        shared_(borrowed) {}

  void launch(const BuiltinOp& kernel) override { launch_in({}, kernel); }

  void launch_in(Workspace workspace, const BuiltinOp& kernel) override {
    std::optional<Compilation> compilation;
    if (blas::suits(kernel) || !Launcher::is_ready(device_.programs, kernel)) compilation.emplace();
    bool begun = false;
    const OnCommand queued = [&](const SharedEvent& work) {
      begun = true;
      note(work);
    };
    const auto cover_what_is_queued = [&] {
      ignoring_errors([&] { note(queue_marker(queue_.get())); });
    };
    try {
      const bool by_blas = workspace.bytes != 0 && blas::suits(kernel) &&
                           blas::multiply(device_.memory, queue_.get(), workspace, kernel, queued);
      if (!by_blas) {
        BuiltinOp confined = kernel;
        const SubBuffers sub_buffers(device_.memory, confined, workspace);
        launcher_.launch(workspace, confined, queued);
      }
    } catch (const OutOfMemoryError& error) {
      cover_what_is_queued();
      // That error invites the runtime to call again, and an op in place must not run twice.
      if (begun && std::ranges::count(kernel.in, kernel.out) != 0) throw DeviceError(error.what());
      throw;
    } catch (...) {
      cover_what_is_queued();
      throw;
    }
    if (compilation) compilation->lasts_until(last_work_);
  }

  void launch_kernel(const KernelLaunch& launch) override {
    note(UserProgram::of(launch).launch(device_.memory, queue_.get(), launch));
  }

  void copy(CopyEnd to, CopyEnd from, std::size_t bytes) override {
    if (to.kind != Kind::device && from.kind != Kind::device) {
      throw DeviceError("an OpenCL stream cannot copy from host memory to host memory");
    }
    if (from.kind == Kind::device && from.device_id != device_.context.id()) {
      return copy_from_peer(to, from, bytes);
    }
    note(queue_copy(device_.memory, queue_.get(), to, from, bytes));
  }

  bool idle() override {
    const std::lock_guard lock(mutex_);
    return last_work_->poll() && last_marker_->poll();
  }
  bool sees_native_work() const override { return false; }

  bool probe() override {
    using namespace std::chrono_literals;
    if (!idle()) return false;
    const SharedEvent marker = mark();
    const auto start = std::chrono::steady_clock::now();
    while (!marker->poll()) {
      // On a CPU, a marker that has left the queue waits only for a core.
      const bool due =
          device_.context.device().is_cpu && std::cmp_less(marker->status(), cl::kQueued);
      if (std::chrono::steady_clock::now() - start > (due ? 100ms : 2ms)) return marker->poll();
      std::this_thread::yield();
    }
    return true;
  }

  std::shared_ptr<Marker> record(bool timed) override {
    if (!timed && !shared_) {
      const std::lock_guard lock(mutex_);
      if (last_marker_->poll()) return last_work_;
    }
    const SharedEvent marker = mark();
    if (!timed || !clock_queue_) return marker;
    // Markers complete in order, so later ones must follow this one.
    const SharedEvent stamp = queue_marker(clock_queue_.get(), marker->handle());
    stamp->vouch_for(device_.outcomes);
    const std::lock_guard lock(mutex_);
    last_marker_ = queue_barrier(stamp->handle());
    return stamp;
  }

  void wait(Marker& marker) override {
    if (const cl::Event event = static_cast<Event&>(marker).handle()) note(queue_barrier(event));
  }

  std::uintptr_t native_handle() const override {
    shared_ = true;
    return address_of(queue_.get()).flat();
  }
  /// Our reference keeps the handle from naming another queue.
  std::uint64_t identity() const override { return address_of(queue_.get()).flat(); }

 private:
  /// Blocks while about a thousand commands are unfinished, as CUDA does. OpenCL sets no bound, and
  /// each command takes host memory.
  void note(const SharedEvent& work) {
    constexpr std::size_t kStep = 32;
    work->vouch_for(device_.outcomes);
    device_.outcomes.add(queue_.get(), work);
    {
      const std::lock_guard lock(mutex_);
      last_work_ = work;
    }
    if (++commands_ % kStep != 0) return;
    const SharedEvent old =
        std::exchange(milestones_[commands_ / kStep % milestones_.size()], work);
    if (old) block_until_complete(*old);
  }

  SharedEvent mark() {
    const std::lock_guard lock(mutex_);
    last_marker_ = queue_marker(queue_.get());
    last_marker_->vouch_for(device_.outcomes);
    return last_marker_;
  }

  SharedEvent queue_barrier(cl::Event after) {
    return Event::of(queue_.get(), [&](const cl::Calls& cl, cl::Event* made) {
      cl->clEnqueueBarrierWithWaitList(queue_.get(), 1, &after, made);
    });
  }

  /// Contexts share nothing, so the bytes pass through the host. The runtime has waited for them.
  void copy_from_peer(CopyEnd to, CopyEnd from, std::size_t bytes) {
    constexpr std::size_t kPieceBytes = std::size_t{4} << 20;
    OpenDevice& peer = OpenDevice::of(from.device_id);
    auto buffer = std::make_unique_for_overwrite<std::byte[]>(std::min(bytes, kPieceBytes));
    const CopyEnd host{address_of(buffer.get()), Kind::pageable};
    // If a command is not seen to end, it may yet use the buffer, which is then never freed.
    const auto complete = [&](auto&&... copy) {
      try {
        block_until_complete(*queue_copy(copy...));
      } catch (const FatalDeviceError&) {
        std::ignore = buffer.release();
        throw;
      }
    };
    for (std::size_t done = 0; done < bytes; done += kPieceBytes) {
      const std::size_t piece = std::min(bytes - done, kPieceBytes);
      try {
        complete(peer.memory, peer.context.service_queue(), host, CopyEnd{from.address + done},
                 piece);
      } catch (const FatalDeviceError& fault) {
        throw DeviceError(concat("opencl:", from.device_id, " has failed: ", fault.what()));
      }
      complete(device_.memory, queue_.get(), CopyEnd{to.address + done}, host, piece);
    }
  }

  OpenDevice& device_;
  const cl::Owned<cl::Queue> queue_;
  const cl::Owned<cl::Queue> clock_queue_;  ///< Takes the times, if `queue_` does not.
  Launcher launcher_;
  std::size_t commands_ = 0;
  std::array<SharedEvent, 32> milestones_;
  mutable std::atomic<bool> shared_;  ///< Whether others have the handle.

  std::mutex mutex_;
  SharedEvent last_work_ = std::make_shared<Event>();
  SharedEvent last_marker_ = last_work_;
};

}  // namespace

std::unique_ptr<Queue> create_queue(OpenDevice& device, int priority) {
  return std::make_unique<CommandQueue>(device, device.context.create_queue(priority), false, true);
}

std::unique_ptr<Queue> borrow_queue(OpenDevice& device, std::uintptr_t handle) {
  const cl::Calls cl;
  const auto queue = reinterpret_cast<cl::Queue>(handle);
  const auto refuse = [&](const std::string& reason) {
    throw ValueError(concat("from_native: the handle ", handle, " is ", reason));
  };
  cl::Flags flags = 0;
  if (!device.context.is_object(handle) ||
      cl->clGetCommandQueueInfo.attempt(queue, cl::kQueueProperties, sizeof flags, &flags,
                                        nullptr) != cl::Result::success ||
      cl::ask<cl::Context>(cl->clGetCommandQueueInfo, queue, cl::kQueueContext) !=
          device.context.handle() ||
      cl::ask<cl::Device>(cl->clGetCommandQueueInfo, queue, cl::kQueueDevice) !=
          device.context.device().handle) {  // PoCL answers for any kind of object.
    refuse(concat("not a command queue of the context of opencl:", device.context.id(),
                  "; make one in the context of a stream's native_handle"));
  }
  if ((flags & cl::kOutOfOrder) != 0) refuse("an out-of-order queue; a stream needs one in order");
  cl->clRetainCommandQueue(queue);
  return std::make_unique<CommandQueue>(device, cl::Owned<cl::Queue>(queue), true,
                                        (flags & cl::kProfiling) != 0);
}

}  // namespace devhal::detail::opencl
