#include "devhal/stream.h"

#include <unistd.h>

#include <utility>

#include "base/text.h"
#include "runtime/internals.h"
#include "runtime/registry.h"
#include "stream/submit.h"
#include "stream/work.h"

namespace devhal {

using namespace detail;

namespace {

UseList uses_of(const std::vector<Region>& reads, const std::vector<Region>& writes) {
  UseList uses;
  Internals::append(uses, reads, Access::read);
  Internals::append(uses, writes, Access::write);
  return uses;
}

void require_host_memory(const std::vector<Region>& regions) {
  for (const Region& region : regions) {
    if (const Device device = Internals::device(region); !device.is_host()) {
      throw ValueError(concat("launch: a host function cannot reach memory on ", device.str(),
                              "; copy it to cpu_pinned(), or use access()"));
    }
  }
}

/// Runs a user's function once the device has caught up.
struct HostCall {
  void operator()(StreamState& stream, std::uint64_t seq) const {
    if (!stream.synchronous()) stream.drain_queue(seq);
    // If the function forks and returns in the child, that has no stream to go on with.
    struct EndChild {
      ~EndChild() {
        if (!is_stream_thread) [[unlikely]]
          _exit(std::uncaught_exceptions() == 0 ? 0 : 1);
      }
    } const end_child;
    function();
  }

  std::function<void()> function;
};

/// One with operands, whose layouts a dump shows. Without them a task fits one cache line.
struct HostCallOnMemory : HostCall {
  Layouts layouts() const { return operands; }

  Layouts operands;
};

[[gnu::noinline]] void launch_on_memory(StreamState& stream, std::function<void()>&& function,
                                        const std::vector<Region>& reads,
                                        const std::vector<Region>& writes) {
  require_host_memory(reads);
  require_host_memory(writes);
  const UseList uses = uses_of(reads, writes);
  HostCallOnMemory call{{std::move(function)}, {}};
  call.operands.reserve(uses.size());
  Internals::append(call.operands, reads);
  Internals::append(call.operands, writes);
  races::check(stream, "launch", uses);
  stream.submit("launch", uses, Dispatch::stream_thread, std::move(call));
}

}  // namespace

Stream::Stream(Device device, StreamOptions options)
    : Stream(open_device(compute_device(device)).create_stream(std::move(options))) {}

Stream Stream::from_id(std::uint64_t id, Device device) {
  return open_device(compute_device(device)).find_stream(id);
}

Stream Stream::from_native(std::uintptr_t handle, Device device) {
  return open_device(compute_device(device)).borrow_stream(handle);
}

std::uint64_t Stream::id() const { return handle_->id; }
Device Stream::device() const { return handle_->state.device().device(); }
int Stream::priority() const { return handle_->options.priority; }
const std::string& Stream::name() const { return handle_->options.name; }

std::uintptr_t Stream::native_handle() const {
  StreamState& state = handle_->state;
  if (!state.synchronous()) {
    state.expose();
    begin_access(state, "native_handle", {});
  }
  return state.queue().native_handle();
}

bool Stream::query() const { return handle_->state.idle(); }

void Stream::synchronize(Timeout timeout) const {
  const races::Mark mark = races::mark(handle_->state);
  host_wait("synchronize", handle_->state.frontier(), mark, timeout);
}

Event Stream::record_event(Event event) const {
  event.record(*this);
  return event;
}

void Stream::wait_event(const Event& event) const { event.wait(*this); }

void Stream::wait_stream(const Stream& other) const {
  const races::Mark mark = races::mark(other.handle_->state);
  handle_->state.submit_wait(other.handle_->state.frontier(), mark);
}

void Stream::launch(std::function<void()> function, const std::vector<Region>& reads,
                    const std::vector<Region>& writes) const {
  if (!function) throw ValueError("launch: the function is empty");
  if (!reads.empty() || !writes.empty()) {
    return launch_on_memory(handle_->state, std::move(function), reads, writes);
  }
  handle_->state.submit("launch", {}, Dispatch::stream_thread, HostCall{std::move(function)});
}

StreamAccess::StreamAccess(Stream stream, std::vector<Region> reads, std::vector<Region> writes)
    : stream_(std::move(stream)), reads_(std::move(reads)), writes_(std::move(writes)) {
  StreamState& state = Internals::state(stream_);
  const UseList uses = uses_of(reads_, writes_);
  for (const Use& use : uses) {
    const Device device = use.block->device->device();
    if (!device.is_host() && device != stream_.device()) {
      throw ValueError(concat("access: memory on ", device.str(), " is out of reach of ",
                              state.label(), "; copy it with to()"));
    }
  }
  races::check(state, "access", uses);
  begin_access(state, "access", uses);
  races::open_access(this, state);
  if (tracing()) began_ = trace::now();
  handle_ = state.queue().native_handle();
}

StreamAccess::~StreamAccess() {
  try {
    finish(std::uncaught_exceptions() > exceptions_);
  } catch (...) {  // NOLINT(bugprone-empty-catch): see the declaration.
  }
}

void StreamAccess::finish(bool failed) {
  if (!std::exchange(open_, false)) return;
  races::close_access(this);
  end_access(Internals::state(stream_), "access", uses_of(reads_, writes_), failed, began_);
  reads_.clear();
  writes_.clear();
}

}  // namespace devhal
