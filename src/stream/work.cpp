#include "stream/work.h"

#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <vector>

#include "base/text.h"
#include "stream/submit.h"

namespace devhal::detail {
namespace {

/// A copy of up to this much takes about as long as waking a thread.
constexpr std::size_t kQuickCopyBytes = std::size_t{64} << 10;

/// A copy into memory that its caller may take back, if the wait for it ends early.
class HostRead {
 public:
  enum class Stage : std::uint8_t { queued, copying, done, failed, cancelled };

  HostRead(void* to, CopyEnd from, std::size_t bytes) : to_(to), from_(from), bytes_(bytes) {}

  void run(Issuer& stream, std::uint64_t seq) {
    stream.drain_queue(seq);  // Keeps the part that cannot be cancelled short.
    Stage expected = Stage::queued;
    if (!stage_.compare_exchange_strong(expected, Stage::copying)) return;
    try {
      stream.device().with_room(
          [&] { stream.queue().copy({address_of(to_), CopyEnd::Kind::pageable}, from_, bytes_); });
      stream.drain_queue(seq);
    } catch (...) {
      stage_ = Stage::failed;
      throw;
    }
    stage_ = Stage::done;
  }

  void cancel() {
    Stage expected = Stage::queued;
    if (stage_.compare_exchange_strong(expected, Stage::cancelled)) return;
    const Unlocked unlocked;
    Wait(Wait::Kind::internal).until([this] { return stage_ != Stage::copying; });
  }

  bool done() const { return stage_ == Stage::done; }

 private:
  void* to_;
  CopyEnd from_;
  std::size_t bytes_;
  std::atomic<Stage> stage_{Stage::queued};
};

struct CancellableCopy {
  static constexpr WorkKind kKind = WorkKind::copy;
  void run(Issuer& issuer, std::uint64_t seq) const { read->run(issuer, seq); }

  std::shared_ptr<HostRead> read;
};

struct Copy {
  static constexpr WorkKind kKind = WorkKind::copy;
  void give(Issuer& issuer, std::uint64_t /*seq*/) const {
    origin->require_healthy();
    issuer.device().with_room([&] { issuer.queue().copy(target, source, bytes); });
  }
  void run(Issuer& issuer, std::uint64_t seq) const {
    give(issuer, seq);
    issuer.mark(seq, host_write ? Uses(&*host_write, 1) : Uses());
    if (issued) *issued = true;
  }
  void visit_addresses(const std::function<void(Address&)>& visit) {
    visit(target.address);
    visit(source.address);
  }
  bool batches(const Backend& backend) const {
    const bool from_peer = source.kind == CopyEnd::Kind::device && &origin->backend() != &backend;
    return !from_peer && !backend.copy_blocks(target, source);
  }

  const DeviceState* origin;  ///< It need not be the stream's device.
  CopyEnd target;
  CopyEnd source;
  std::size_t bytes;
  std::optional<Use> host_write = {};
  std::shared_ptr<std::atomic<bool>> issued = {};
};

struct NativeCall {
  static constexpr WorkKind kKind = WorkKind::native_call;
  void run(Issuer& issuer, std::uint64_t seq) const {
    if (!issuer.synchronous()) issuer.progress().blockers().note_native_work(seq);
    issuer.mark(seq, host_writes);
  }

  std::vector<Use> host_writes;
  Ticks began;
};

struct Order {
  static constexpr WorkKind kKind = WorkKind::order;
  void run(Issuer& /*issuer*/, std::uint64_t /*seq*/) const {}
};

struct SetPoison {
  static constexpr WorkKind kKind = WorkKind::order;
  void run(Issuer& /*issuer*/, std::uint64_t /*seq*/) const { set_poison(uses, failure); }

  std::vector<Use> uses;
  FailurePtr failure;
};

[[noreturn]] void throw_poisoned(const char* op, const FailurePtr& failure) {
  throw DeviceError(concat(op, ": the data was never computed, because ",
                           failure ? failure->message : "earlier work failed"));
}

/// Reads an accelerator's bytes with one wait. Returns false, with nothing queued, if it cannot.
bool read_through_buffer(StreamState& stream, const char* op, const Use& from, void* to) {
  DeviceState& device = stream.device();
  MemorySource* const pinned = device.backend().pinned_memory();
  if (pinned == nullptr || from.bytes() > ReadBuffers::kBytes) return false;
  const Unlocked unlocked;
  const std::uintptr_t buffer = device.checked([&] { return device.read_buffers().take(*pinned); });
  if (buffer == 0) return false;
  struct Return {
    ~Return() { stream.device().read_buffers().give(buffer, last_use.value_or(latest(stream))); }
    StreamState& stream;
    std::uintptr_t buffer;
    std::optional<Point> last_use;
  } at_end{stream, buffer, {}};

  const CopyEnd target{{buffer, 0}, CopyEnd::Kind::pinned};
  const CopyEnd source = device.copy_end(from.address(), device);
  const auto copied = std::make_shared<std::atomic<bool>>(false);
  const Uses uses(&from, 1);
  at_end.last_use =
      stream.submit(Command{op, uses, Copy{&device, target, source, from.bytes(), {}, copied},
                            direct_if(!device.backend().copy_blocks(target, source)), Actor::host});
  host_wait(op, *at_end.last_use, moment_of(stream));
  if (!*copied) throw_poisoned(op, find_poison(uses));
  std::memcpy(to, target.address.pointer(), from.bytes());
  return true;
}

}  // namespace

void submit_copy(StreamState& stream, const char* op, const Use& to, const Use& from) {
  const DeviceState& origin = device_of(*from.block);
  origin.require_healthy();
  Copy copy{&origin, device_of(*to.block).copy_end(to.address(), stream.device()),
            origin.copy_end(from.address(), stream.device()), to.bytes()};
  if (copy.target.kind != CopyEnd::Kind::device) copy.host_write = to;
  const Unlocked unlocked(!stream.synchronous());
  const bool quick = stream.synchronous()
                         ? to.bytes() <= kQuickCopyBytes
                         : !stream.device().backend().copy_blocks(copy.target, copy.source);
  stream.submit(Command{op, std::array{from, to}, std::move(copy), direct_if(quick)});
}

void read_to_host(StreamState& stream, const char* op, const Use& from, void* to) {
  require_no_capture(op);
  if (!stream.synchronous() && read_through_buffer(stream, op, from, to)) return;
  const Uses uses(&from, 1);
  const bool quick = stream.synchronous() && from.bytes() <= kQuickCopyBytes;
  const CopyEnd source = device_of(*from.block).copy_end(from.address(), stream.device());
  const auto read = std::make_shared<HostRead>(to, source, from.bytes());
  try {
    const Point point =
        stream.submit(Command{op, uses, CancellableCopy{read}, direct_if(quick), Actor::host});
    host_wait(op, point, moment_of(stream));
  } catch (...) {
    read->cancel();
    throw;
  }
  if (!read->done()) throw_poisoned(op, find_poison(uses));
}

void finish_uses(const char* op, const Use& read) {
  require_no_capture(op);
  const Use all{read.block, read.generation, read.range, Access::write};
  const Moment moment = take_moment(&Observer::mark_use, all);
  for (const Point& point : conflicts_of(all)) host_wait(op, point);
  if (moment) notify(&Observer::host_waited, moment);
  if (!any_poison()) return;
  if (const FailurePtr poison = find_poison({&read, 1})) throw_poisoned(op, poison);
}

std::vector<Use> host_writes_in(Uses uses) {
  std::vector<Use> writes;
  for (const Use& use : uses) {
    if (use.access == Access::write && device_of(*use.block).device().is_host())
      writes.push_back(use);
  }
  return writes;
}

Point submit_order(StreamState& stream, const char* op, Uses uses, Actor actor) {
  return stream.submit(Command{op, uses, Order{}, Dispatch::direct_if_idle, actor});
}

void begin_access(StreamState& stream, const char* op, Uses uses, Actor actor) {
  require_no_capture(op);
  const Point point = submit_order(stream, op, uses, actor);
  const Moment moment = actor == Actor::host ? moment_of(stream) : nullptr;
  {
    Wait wait(Wait::Kind::spinning, {}, op);
    stream.wait_issued(point.seq, wait);
  }
  const FailurePtr poison = any_poison() ? find_poison(uses) : nullptr;
  if (poison || stream.synchronous()) host_wait(op, point, moment);
  if (poison) throw_poisoned(op, poison);
}

void end_access(StreamState& stream, const char* op, Uses uses, Actor actor, Ticks began) {
  stream.submit(
      Command{op, uses, NativeCall{host_writes_in(uses), began}, Dispatch::direct_if_idle, actor});
}

void submit_poison(StreamState& stream, const char* op, Uses uses, FailurePtr failure) {
  stream.submit(Command{op, uses, SetPoison{{uses.begin(), uses.end()}, std::move(failure)},
                        Dispatch::direct_if_idle, Actor::runtime});
}

void fail_access(StreamState& stream, const char* op, Uses uses) {
  submit_poison(stream, op, uses,
                silent_failure(concat(op, " on ", stream.label(), " ended in an exception")));
}

}  // namespace devhal::detail
