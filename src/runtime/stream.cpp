#include "devhal/stream.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/lifecycle.h"
#include "base/text.h"
#include "runtime/internals.h"
#include "runtime/registry.h"
#include "runtime/selection.h"
#include "stream/submit.h"
#include "stream/work.h"

namespace devhal {

using namespace detail;

namespace {

StreamTable& streams_for(Device device) { return streams_of(open_device(compute_device(device))); }

UseList uses_of(const std::vector<Region>& reads, const std::vector<Region>& writes) {
  UseList uses;
  Internals::append(uses, reads, Access::read);
  Internals::append(uses, writes, Access::write);
  return uses;
}

[[noreturn]] void refuse_device_memory(Device device) {
  throw ValueError(concat("launch: a host function cannot reach memory on ", device.str(),
                          "; copy it to cpu_pinned(), or use access()"));
}

/// Runs a user's function once the device has caught up.
struct HostCall {
  static constexpr WorkKind kKind = WorkKind::host_call;
  void run(Issuer& issuer, std::uint64_t seq) const {
    issuer.drain_queue(seq);
    issuer.progress().blockers().note_function(seq);
    // If the function forks and returns in the child, that has no stream to go on with.
    struct EndChild {
      ~EndChild() {
        if (fork_depth() != depth) [[unlikely]]
          _exit(std::uncaught_exceptions() == 0 ? 0 : 1);
      }
      unsigned depth = fork_depth();
    } const end_child;
    function();
  }
  static Layouts layouts() { return {}; }

  std::function<void()> function;
};

/// One with operands, whose layouts a dump shows. Without them a task fits one cache line.
struct HostCallOnTensors {
  static constexpr WorkKind kKind = WorkKind::host_call;
  void run(Issuer& issuer, std::uint64_t seq) const { call.run(issuer, seq); }
  Layouts layouts() const { return operands.unpack(); }

  HostCall call;
  PackedLayouts operands;
};

[[gnu::noinline]] void launch_on_memory(StreamState& stream, std::function<void()>&& function,
                                        const std::vector<Region>& reads,
                                        const std::vector<Region>& writes) {
  bool plain_bytes = true;
  const auto inspect = [&](const Region& region) {
    if (!Internals::device(region).is_host()) refuse_device_memory(Internals::device(region));
    plain_bytes = plain_bytes && Internals::is_plain_bytes(region);
  };
  std::ranges::for_each(reads, inspect);
  std::ranges::for_each(writes, inspect);
  const UseList uses = uses_of(reads, writes);
  if (plain_bytes) {
    stream.submit(Command{"launch", uses, HostCall{std::move(function)}, Dispatch::stream_thread});
    return;
  }
  Command command{"launch", uses, HostCallOnTensors{{std::move(function)}, {}},
                  Dispatch::stream_thread};
  Internals::append(command.payload.operands, reads);
  Internals::append(command.payload.operands, writes);
  stream.submit(std::move(command));
}

}  // namespace

Stream::Stream(Device device, StreamOptions options)
    : Stream(streams_for(device).create_stream(std::move(options))) {}

Stream Stream::from_id(std::uint64_t id, Device device) {
  return streams_for(device).find_stream(id);
}

Stream Stream::from_native(std::uintptr_t handle, Device device) {
  return streams_for(device).borrow_stream(handle);
}

std::pair<int, int> Stream::priority_range(Device device) {
  DeviceState& state = open_device(compute_device(device));
  return state.call_driver([&] { return state.backend().priority_range(); });
}

Stream default_stream(Device device) { return streams_for(device).default_stream(); }

Stream communication_stream(Device device) { return streams_for(device).communication_stream(); }

Stream current_stream(Device device) {
  return selected_stream(open_device(compute_device(device)));
}

std::uint64_t Stream::id() const { return handle_->id; }
Device Stream::device() const { return handle_->state.device().device(); }
int Stream::priority() const { return handle_->options.priority; }
const std::string& Stream::name() const { return handle_->options.name; }

std::uintptr_t Stream::native_handle() const {
  StreamState& state = handle_->state;
  if (!state.synchronous()) {
    state.expose();
    begin_access(state, "native_handle", {}, Actor::runtime);
  }
  return state.queue().native_handle();
}

bool Stream::query() const { return handle_->state.idle(); }

void Stream::synchronize(Timeout timeout) const {
  const Moment moment = moment_of(handle_->state);
  host_wait("synchronize", handle_->state.frontier(), moment, timeout);
}

Event Stream::record_event(Event event) const {
  event.record(*this);
  return event;
}

void Stream::wait_event(const Event& event) const { event.wait(*this); }

void Stream::wait_stream(const Stream& other) const {
  const Moment moment = moment_of(other.handle_->state);
  handle_->state.submit_wait(other.handle_->state.frontier(), moment);
}

void Stream::launch(std::function<void()> function, const std::vector<Region>& reads,
                    const std::vector<Region>& writes) const {
  if (!function) throw ValueError("launch: the function is empty");
  if (!reads.empty() || !writes.empty()) {
    return launch_on_memory(handle_->state, std::move(function), reads, writes);
  }
  handle_->state.submit(
      Command{"launch", {}, HostCall{std::move(function)}, Dispatch::stream_thread});
}

struct detail::StreamAccessState {
  StreamAccessState(Stream on, std::vector<Region> read, std::vector<Region> written)
      : stream(std::move(on)), reads(std::move(read)), writes(std::move(written)) {
    count(1);
  }
  ~StreamAccessState() { count(-1); }
  StreamAccessState(const StreamAccessState&) = delete;
  StreamAccessState& operator=(const StreamAccessState&) = delete;

  void count(int change) const {
    StreamState& state = Internals::state(stream);
    if (!state.synchronous()) state.blockers().open_accesses += change;
  }

  Stream stream;
  std::vector<Region> reads;
  std::vector<Region> writes;
  int exceptions = std::uncaught_exceptions();
  Ticks began = 0;
};

StreamAccess::StreamAccess(Stream stream, std::vector<Region> reads, std::vector<Region> writes)
    : state_(std::make_unique<StreamAccessState>(std::move(stream), std::move(reads),
                                                 std::move(writes))) {
  StreamState& state = Internals::state(state_->stream);
  const UseList uses = uses_of(state_->reads, state_->writes);
  for (const Use& use : uses) {
    const Device device = device_of(*use.block).device();
    if (!device.is_host() && device != state.device().device()) {
      throw ValueError(concat("access: memory on ", device.str(), " is out of reach of ",
                              state.label(), "; copy it with to()"));
    }
  }
  begin_access(state, "access", uses, Actor::stream);
  notify(&Observer::access_opened, this, state);
  if (observed(Topic::times)) state_->began = ticks_now();
  handle_ = state.queue().native_handle();
}

StreamAccess::~StreamAccess() {
  try {
    if (state_) finish(std::uncaught_exceptions() > state_->exceptions);
  } catch (...) {  // NOLINT(bugprone-empty-catch): see the declaration.
  }
}

void StreamAccess::finish(bool failed) {
  const std::unique_ptr<StreamAccessState> access = std::move(state_);
  if (!access) return;
  notify(&Observer::access_closed, this);
  StreamState& state = Internals::state(access->stream);
  const UseList uses = uses_of(access->reads, access->writes);
  end_access(state, "access", uses, Actor::runtime, access->began);
  if (failed) fail_access(state, "access", uses);
}

}  // namespace devhal
