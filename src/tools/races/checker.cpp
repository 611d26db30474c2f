// The race checker. It follows the order that the user's own waits give, which does not depend on
// timing, beside the runtime's ordering, which goes on as ever.

#include <mutex>
#include <set>
#include <unordered_map>

#include "base/lifecycle.h"
#include "stream/stream_state.h"
#include "tools/races/report.h"
#include "tools/races/strands.h"

namespace devhal::detail::races {
namespace {

/// What one thread has waited for.
struct Host {
  std::uint32_t id = 0;
  VectorClock clock;
  std::uint64_t version = 0;  ///< No two clocks that differ have the same.
};

struct Watched {
  std::uint64_t generation = 0;
  bool trusted = false;
  Shadow shadow;
};

struct OpenAccess {
  const void* owner;
  std::uint32_t thread;
  VectorClock clock;
};

struct State {
  Watched& block_of(const Use& use) {
    auto& [key, cached] = recent[reinterpret_cast<std::uintptr_t>(use.block) / 64 % recent.size()];
    if (key != use.block) {
      cached = &blocks[use.block];
      key = use.block;
    }
    Watched& block = *cached;
    if (block.generation != use.generation) {
      block.generation = use.generation;
      block.trusted = false;
      block.shadow.start_over(use.range);
    }
    return block;
  }

  std::set<Device> checked;
  Strands strands;
  std::vector<Strand*> strand_by_timeline;
  std::unordered_map<const Allocation*, Watched> blocks;
  std::array<std::pair<const Allocation*, Watched*>, 256> recent{};
  VectorClock waited_by_any;
  std::uint64_t versions = 0;
  std::vector<OpenAccess> open;
};

constinit SpinLock checker_lock;
HeldAcrossFork checker_across_fork(checker_lock);
constinit State* state = nullptr;  // Made when a device is first checked.

constinit thread_local Host* own_host = nullptr;

[[gnu::noinline]] Host& make_host() {
  static constinit std::atomic<std::uint32_t> threads{0};
  // A plain pointer stays usable in the destructors that run after this one.
  struct Owner {
    ~Owner() { delete std::exchange(own_host, nullptr); }
  };
  thread_local const Owner owner;
  own_host = new Host;
  own_host->id = ++threads;
  return *own_host;
}

Host& this_host() { return own_host != nullptr ? *own_host : make_host(); }

[[gnu::noinline]] Strand& join_strand(StreamState& stream, const Host& host,
                                      std::unique_lock<SpinLock>& lock) {
  lock.unlock();
  std::string label = stream.label();
  lock.lock();
  std::vector<Strand*>& strands = state->strand_by_timeline;
  strands.resize(std::max(strands.size(), stream.index() + 1));
  Strand*& strand = strands[stream.index()];
  if (strand == nullptr) {
    const std::uintptr_t native = stream.borrowed() ? stream.queue().native_handle() : 0;
    strand = &state->strands.join(stream.device().device(), native, std::move(label), host.clock,
                                  state->waited_by_any);
  }
  return *strand;
}

Strand* find_strand(const StreamState& stream) {
  const std::vector<Strand*>& strands = state->strand_by_timeline;
  return stream.index() < strands.size() ? strands[stream.index()] : nullptr;
}

/// Locks the checker for a call on a stream. What the call queues comes after all that the calling
/// thread has waited for.
struct Call {
  explicit Call(StreamState& stream)
      : host(this_host()), lock(checker_lock), strand(strand_of(stream)) {
    if (std::exchange(strand.merged_host, host.version) != host.version)
      strand.clock.merge(host.clock);
  }

  Strand& strand_of(StreamState& stream) {
    Strand* known = find_strand(stream);
    return known != nullptr ? *known : join_strand(stream, host, lock);
  }

  /// Two threads can only have an order through means that we do not see. So between threads any
  /// thread's wait counts, while within one only its own do, which timing cannot change.
  bool comes_after(const Touch& old) const {
    return strand.clock[old.strand] >= old.count ||
           (old.thread != host.id && state->waited_by_any[old.strand] >= old.count);
  }

  Host& host;
  std::unique_lock<SpinLock> lock;
  Strand& strand;
};

[[noreturn, gnu::noinline]] void throw_race(Call& call, StreamState& stream, const Touch& first,
                                            const Touch& second, const Use& use) {
  Race race{first,     state->strands[first.strand].label_at(first.count), second, "",
            use.block, state->waited_by_any[first.strand] >= first.count};
  call.lock.unlock();
  race.second_stream = stream.label();
  throw RaceError(describe(race));
}

/// Notes an access. If it races with an earlier one, and the stream's device is checked, throws
/// RaceError instead.
void check(StreamState& stream, const char* op, Uses uses, Actor actor) {
  const CallStack stack = current_stack();
  Call call(stream);
  Strand& strand = call.strand;
  if (actor == Actor::host) {  // It may use what its own open `access` block has waited for.
    for (const OpenAccess& open : state->open) {
      if (open.thread == call.host.id) strand.clock.merge(open.clock);
    }
  }
  const std::uint64_t count = strand.clock[strand.index] + 1;
  struct Noted {
    Shadow* shadow;
    Touch touch;
  };
  SmallVector<Noted, 4> noted;
  for (const Use& use : uses) {
    if (use.range.empty()) continue;
    Watched& block = state->block_of(use);
    noted.push_back(
        {&block.shadow, {use.range, op, count, strand.index, call.host.id, stack, use.access}});
    const Touch& touch = noted.back().touch;
    block.shadow.conflicts(touch, [&](const Touch& old) {
      if (old.strand == strand.index || call.comes_after(old)) [[likely]]
        return;
      if (block.trusted) return strand.clock.advance(old.strand, old.count);
      if (state->checked.contains(stream.device().device()))
        throw_race(call, stream, old, touch, use);
    });
  }
  strand.clock.advance(strand.index, count);
  strand.note_access(call.host.id);
  for (const auto& [shadow, touch] : noted) shadow->record(touch);
}

/// Adds to `clock` the accesses that conflict with a use. The checker is locked.
void add_conflicts(const Use& use, VectorClock& clock) {
  const Touch on_no_strand{.range = use.range, .access = use.access};
  state->block_of(use).shadow.conflicts(
      on_no_strand, [&](const Touch& old) { clock.advance(old.strand, old.count); });
}

const VectorClock& clock_at(const Moment& moment) {
  return *static_cast<const VectorClock*>(moment.get());
}

struct Checker final : Observer {
  Checker() noexcept : Observer({Topic::times, Topic::pools}) {}

  void configured(std::optional<Device> device, const Settings& settings) override {
    std::unordered_map<const Allocation*, Watched> forgotten;
    const bool checks = settings.hazards == Hazards::check;
    const std::lock_guard lock(checker_lock);
    if (!device || (state == nullptr && !checks)) return;
    if (state == nullptr) state = new State;
    state->checked.erase(*device);
    if (checks) state->checked.insert(*device);
    if (active() == state->checked.empty()) {  // Waits go unseen while nothing is checked.
      forgotten.swap(state->blocks);
      state->recent = {};
    }
    set_active(!state->checked.empty());
    observed_depth = active() ? CallStack().size() : 1;
  }

  void stream_closed(Timeline& stream) noexcept override {
    const std::lock_guard lock(checker_lock);
    if (state == nullptr || find_strand(stream_of(stream)) == nullptr) return;
    state->strands.leave(
        *std::exchange(state->strand_by_timeline[stream_of(stream).index()], nullptr));
  }

  void submitting(Timeline& stream, const char* name, Uses uses, Actor actor) override {
    if (actor == Actor::runtime) return;
    if (actor != Actor::waiter) return check(stream_of(stream), name, uses, actor);
    const Call call(stream_of(stream));
    for (const Use& use : uses) add_conflicts(use, call.strand.clock);
  }

  void stream_waits(Timeline& stream, Point /*source*/, const Moment& moment) override {
    if (!moment) return;
    const Call call(stream_of(stream));
    call.strand.clock.merge(clock_at(moment));
  }

  void mark_stream(Timeline& stream, Moment& moment) override {
    const Call call(stream_of(stream));
    moment = std::make_shared<VectorClock>(call.strand.clock);
  }

  void mark_device(Device device, Moment& moment) override {
    const std::lock_guard lock(checker_lock);
    moment = std::make_shared<VectorClock>(state->strands.everything_on(device));
  }

  void mark_use(const Use& use, Moment& moment) override {
    const auto clock = std::make_shared<VectorClock>();
    const std::lock_guard lock(checker_lock);
    add_conflicts(use, *clock);
    moment = clock;
  }

  void host_waited(const Moment& moment) override {
    Host& host = this_host();
    const std::lock_guard lock(checker_lock);
    host.clock.merge(clock_at(moment));
    host.version = ++state->versions;
    state->waited_by_any.merge(clock_at(moment));
    state->strands.note_wait(host.id, host.clock);
  }

  /// Until it is closed, the calling thread does a CPU stream's work itself. That is no wait for
  /// later calls, as it would be none on an accelerator.
  void access_opened(const void* access, Timeline& stream) override {
    if (!stream_of(stream).synchronous()) return;
    const Call call(stream_of(stream));
    state->open.push_back({access, call.host.id, call.strand.clock});
  }

  /// One that closes while nothing is checked stays, and covers only what has been forgotten.
  void access_closed(const void* access) noexcept override {
    const std::lock_guard lock(checker_lock);
    std::erase_if(state->open, [&](const OpenAccess& open) { return open.owner == access; });
  }

  void made_temporary(const Use& use) override {
    const std::lock_guard lock(checker_lock);
    state->block_of(use).trusted = true;
  }

  void addresses_released(const Use& use) override {
    const std::lock_guard lock(checker_lock);
    state->block_of(use).shadow.forget(use.range);
  }
} checker;

}  // namespace
}  // namespace devhal::detail::races
