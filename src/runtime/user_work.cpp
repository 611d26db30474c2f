// Users' own work on a stream: launched and enqueued functions, and native work under an access.

#include <unistd.h>

#include <algorithm>
#include <list>
#include <utility>

#include "base/lifecycle.h"
#include "base/names.h"
#include "base/text.h"
#include "devhal/stream.h"
#include "runtime/internals.h"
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

[[noreturn]] void refuse_device_memory(Device device) {
  throw ValueError(concat("launch: a host function cannot reach memory on ", device.str(),
                          "; copy it to cpu_pinned(), or use access()"));
}

void require_reach(const char* call, const StreamState& stream, Uses uses) {
  for (const Use& use : uses) {
    const Device device = device_of(*use.block).device();
    if (!device.is_host() && device != stream.device().device()) {
      throw ValueError(concat(call, ": memory on ", device.str(), " is out of reach of ",
                              stream.label(), "; copy it with to()"));
    }
  }
}

/// If a user's function forks and returns in the child, that has no stream to go on with.
struct EndChild {
  ~EndChild() {
    if (fork_depth() != depth) [[unlikely]]
      _exit(std::uncaught_exceptions() == 0 ? 0 : 1);
  }
  unsigned depth = fork_depth();
};

/// Runs a user's function once the device has caught up.
struct HostCall {
  static constexpr WorkKind kKind = WorkKind::host_call;
  void give(Issuer& issuer, std::uint64_t seq) const {
    issuer.drain_queue(seq);
    issuer.progress().blockers().note_function(seq);
    const EndChild end_child;
    function();
  }
  void run(Issuer& issuer, std::uint64_t seq) const { give(issuer, seq); }
  static Layouts layouts() { return {}; }

  std::function<void()> function;
};

/// One with operands, whose layouts a dump shows. Without them a task fits one cache line.
struct HostCallOnTensors {
  static constexpr WorkKind kKind = WorkKind::host_call;
  void give(Issuer& issuer, std::uint64_t seq) const { call.give(issuer, seq); }
  void run(Issuer& issuer, std::uint64_t seq) const { give(issuer, seq); }
  Layouts layouts() const { return operands.unpack(); }

  HostCall call;
  PackedLayouts operands;
};

/// Lets a user's function queue work on the native stream, behind all that the driver has so far.
struct EnqueuedCall {
  static constexpr WorkKind kKind = WorkKind::host_call;
  void give(Issuer& issuer, std::uint64_t seq) const {
    Blockers& blockers = issuer.progress().blockers();
    blockers.note_function(seq);
    if (!issuer.synchronous()) blockers.note_native_work(seq);
    issuer.queue().prepare_thread();
    const EndChild end_child;
    try {
      function(issuer.queue().native_handle());
    } catch (...) {
      // It may have queued some work, which must end before its memory goes to other uses.
      issuer.device().guard([&] { issuer.drain_queue(seq); });
      throw;
    }
  }
  void run(Issuer& issuer, std::uint64_t seq) const {
    give(issuer, seq);
    issuer.mark(seq, host_writes);
  }
  Layouts layouts() const { return operands.unpack(); }

  std::function<void(std::uintptr_t)> function;
  std::vector<Use> host_writes;
  PackedLayouts operands;
};

/// A function finds its memory by itself, so a graph must leave that where it is.
void note_addresses_taken(Uses uses) {
  for (const Use& use : uses) note_address_taken(*use.block);
}

[[gnu::noinline]] void launch_on_memory(StreamState& stream, const char* name,
                                        std::function<void()>&& function,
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
  note_addresses_taken(uses);
  if (plain_bytes) {
    stream.submit(Command{name, uses, HostCall{std::move(function)}, Dispatch::stream_thread});
    return;
  }
  Command command{name, uses, HostCallOnTensors{{std::move(function)}, {}},
                  Dispatch::stream_thread};
  Internals::append(command.payload.operands, reads);
  Internals::append(command.payload.operands, writes);
  stream.submit(std::move(command));
}

}  // namespace

void Stream::launch(std::function<void()> function, const std::vector<Region>& reads,
                    const std::vector<Region>& writes) const {
  launch(std::move(function), reads, writes, {});
}

void Stream::launch(std::function<void()> function, const std::vector<Region>& reads,
                    const std::vector<Region>& writes, std::string_view name) const {
  if (!function) throw ValueError("launch: the function is empty");
  const char* const shown = name.empty() ? "launch" : lasting_name(name, "launch");
  if (!reads.empty() || !writes.empty()) {
    return launch_on_memory(handle_->state, shown, std::move(function), reads, writes);
  }
  handle_->state.submit(Command{shown, {}, HostCall{std::move(function)}, Dispatch::stream_thread});
}

void Stream::enqueue(std::function<void(std::uintptr_t)> function, const std::vector<Region>& reads,
                     const std::vector<Region>& writes, std::string_view name) const {
  if (!function) throw ValueError("enqueue: the function is empty");
  const UseList uses = uses_of(reads, writes);
  require_reach("enqueue", handle_->state, uses);
  note_addresses_taken(uses);
  Command command{lasting_name(name, "enqueue"), uses,
                  EnqueuedCall{std::move(function), host_writes_in(uses), {}},
                  Dispatch::stream_thread};
  Internals::append(command.payload.operands, reads);
  Internals::append(command.payload.operands, writes);
  handle_->state.submit(std::move(command));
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
  std::list<Loan> loans;
  int exceptions = std::uncaught_exceptions();
  const char* name = nullptr;
  Ticks began = 0;
};

StreamAccess::StreamAccess(Stream stream, std::vector<Region> reads, std::vector<Region> writes)
    : StreamAccess(std::move(stream), std::move(reads), std::move(writes), {}) {}

StreamAccess::StreamAccess(Stream stream, std::vector<Region> reads, std::vector<Region> writes,
                           std::string_view name)
    : state_(std::make_unique<StreamAccessState>(std::move(stream), std::move(reads),
                                                 std::move(writes))) {
  StreamState& state = Internals::state(state_->stream);
  const UseList uses = uses_of(state_->reads, state_->writes);
  require_reach("access", state, uses);
  state_->name = lasting_name(name, "access");
  for (const Use& use : uses) {
    if (use.block->may_lack_memory) state_->loans.emplace_back(state_->name, use, kOpenAccess);
  }
  begin_access(state, state_->name, uses, Actor::stream);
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
  end_access(state, access->name, uses, Actor::runtime, access->began);
  if (failed) fail_access(state, access->name, uses);
}

}  // namespace devhal
