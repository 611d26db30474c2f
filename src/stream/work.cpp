#include "stream/work.h"

#include <array>
#include <cstring>
#include <memory>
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

  void run(StreamState& stream, std::uint64_t seq) {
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

/// Stands for what the caller has queued itself.
struct NativeWork {
  void operator()(StreamState& stream, std::uint64_t seq) const { stream.mark(seq, host_writes); }

  std::vector<Use> host_writes;
  trace::Ticks began;
};

struct Spoil : OrderOnly {
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): bodies are called by type.
  void operator()(StreamState& /*stream*/, std::uint64_t /*seq*/) const {
    set_poison(uses, failure);
  }

  std::vector<Use> uses;
  FailurePtr failure;
};

[[noreturn]] void throw_poisoned(const char* op, const FailurePtr& failure) {
  throw DeviceError(concat(op, ": the data was never computed, because ",
                           failure ? failure->message : "earlier work failed"));
}

/// Reads an accelerator's bytes with one wait. Returns false, with nothing queued, if it cannot.
bool read_through_buffer(StreamState& stream, const char* op, const Use& from, void* to,
                         const races::Mark& mark) {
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
  const auto copy = [=, bytes = from.bytes()](StreamState& self, std::uint64_t seq) {
    self.device().with_room([&] { self.queue().copy(target, source, bytes); });
    self.mark(seq);
    *copied = true;
  };
  const Uses uses(&from, 1);
  const Point point =
      stream.submit(op, uses, direct_if(!device.backend().copy_blocks(target, source)), copy);
  at_end.last_use = point;
  host_wait(op, point, mark);
  if (!*copied) throw_poisoned(op, find_poison(uses));
  std::memcpy(to, target.address.pointer(), from.bytes());
  return true;
}

}  // namespace

void submit_copy(StreamState& stream, const char* op, const Use& to, const Use& from) {
  const DeviceState* const origin = from.block->device;  // It need not be the stream's.
  origin->require_healthy();
  const CopyEnd target = to.block->device->copy_end(to.address(), stream.device());
  const CopyEnd source = from.block->device->copy_end(from.address(), stream.device());
  const bool to_host = target.kind != CopyEnd::Kind::device;
  const std::array uses = {from, to};
  const auto copy = [=](StreamState& self, std::uint64_t seq) {
    origin->require_healthy();
    self.device().with_room([&] { self.queue().copy(target, source, to.bytes()); });
    self.mark(seq, to_host ? Uses(&to, 1) : Uses());
  };
  races::check(stream, op, uses);
  const Unlocked unlocked(!stream.synchronous());
  const bool quick = stream.synchronous() ? to.bytes() <= kQuickCopyBytes
                                          : !stream.device().backend().copy_blocks(target, source);
  hand_over(stream, stream.submit(op, uses, direct_if(quick), copy));
}

void read_to_host(StreamState& stream, const char* op, const Use& from, void* to) {
  const Uses uses(&from, 1);
  races::check(stream, op, uses, races::By::host);
  const races::Mark mark = races::mark(stream);
  if (!stream.synchronous() && read_through_buffer(stream, op, from, to, mark)) return;
  const bool quick = stream.synchronous() && from.bytes() <= kQuickCopyBytes;
  const CopyEnd source = from.block->device->copy_end(from.address(), stream.device());
  const auto read = std::make_shared<HostRead>(to, source, from.bytes());
  const Point point =
      stream.submit(op, uses, direct_if(quick),
                    [read](StreamState& self, std::uint64_t seq) { read->run(self, seq); });
  try {
    host_wait(op, point, mark);
  } catch (...) {
    read->cancel();
    throw;
  }
  if (!read->done()) throw_poisoned(op, find_poison(uses));
}

void finish_uses(const char* op, const Use& read) {
  const races::Mark mark = races::mark(Use{read.block, read.generation, read.range, Access::write});
  Clock waits;
  {
    const LoneHistoryLock lock(*read.block);
    read.block->history.collect(nullptr, read.range, Access::write, waits);
  }
  for (const Point& point : waits) host_wait(op, point);
  if (mark) races::host_has_waited(mark);
  if (!any_poison()) return;
  if (const FailurePtr poison = find_poison({&read, 1})) throw_poisoned(op, poison);
}

void begin_access(StreamState& stream, const char* op, Uses uses, const races::Mark& mark) {
  const Point point = stream.submit(op, uses, Dispatch::direct_if_idle, OrderOnly{});
  {
    Wait wait(Wait::Kind::spinning, {}, op);
    stream.wait_issued(point.seq, wait);
  }
  const FailurePtr poison = any_poison() ? find_poison(uses) : nullptr;
  if (poison || stream.synchronous()) host_wait(op, point, mark);
  if (poison) throw_poisoned(op, poison);
}

void access_on_host(StreamState& stream, const char* op, Uses uses) {
  races::check(stream, op, uses, races::By::host);
  begin_access(stream, op, uses, races::mark(stream));
}

void end_access(StreamState& stream, const char* op, Uses uses, bool failed, trace::Ticks began) {
  NativeWork work{{}, began};
  for (const Use& use : uses) {
    if (use.access == Access::write && use.block->device->device().is_host()) {
      work.host_writes.push_back(use);
    }
  }
  stream.submit(op, uses, Dispatch::direct_if_idle, std::move(work));
  if (!failed) return;
  FailurePtr failure = silent_failure(concat(op, " on ", stream.label(), " ended in an exception"));
  stream.submit(op, uses, Dispatch::direct_if_idle,
                Spoil{{}, {uses.begin(), uses.end()}, std::move(failure)});
}

}  // namespace devhal::detail
