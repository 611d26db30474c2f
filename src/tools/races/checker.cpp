#include "tools/races/checker.h"

#include <mutex>
#include <set>
#include <unordered_map>

#include "base/fork.h"
#include "stream/device_state.h"
#include "stream/stream_state.h"
#include "tools/races/lanes.h"
#include "tools/races/report.h"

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

struct Checker {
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
      block.shadow.clear();
    }
    return block;
  }

  std::set<const DeviceState*> checked;
  Lanes lanes;
  std::unordered_map<const Allocation*, Watched> blocks;
  std::array<std::pair<const Allocation*, Watched*>, 256> recent{};
  VectorClock waited_by_any;
  std::uint64_t versions = 0;
  std::vector<OpenAccess> open;
};

constinit SpinLock checker_lock;
const HeldAcrossFork held_across_fork(checker_lock);
constinit Checker* state = nullptr;  // Made by the first `set_hazards` that checks.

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

[[gnu::noinline]] Lane& join_lane(StreamState& stream, const Host& host) {
  std::string label = stream.label();
  const std::lock_guard lock(checker_lock);
  std::atomic<Lane*>& lane = stream.watch().lane;
  if (lane == nullptr) {
    lane = &state->lanes.join(stream.device(), stream.queue().native_handle(), stream.borrowed(),
                              std::move(label), host.clock, state->waited_by_any);
  }
  return *lane;
}

/// Locks the checker for a call on a stream. What the call queues comes after all that the calling
/// thread has waited for.
struct Call {
  explicit Call(StreamState& stream)
      : host(this_host()), lane(lane_of(stream, host)), lock(checker_lock) {
    if (std::exchange(lane.merged_host, host.version) != host.version) lane.clock.merge(host.clock);
  }

  static Lane& lane_of(StreamState& stream, const Host& host) {
    Lane* known = stream.watch().lane.load(std::memory_order_acquire);
    return known != nullptr ? *known : join_lane(stream, host);
  }

  /// Two threads can only have an order through means that we do not see. So between threads any
  /// thread's wait counts, while within one only its own do, which timing cannot change.
  bool comes_after(const Touch& old) const {
    return lane.clock[old.lane] >= old.count ||
           (old.thread != host.id && state->waited_by_any[old.lane] >= old.count);
  }

  Host& host;
  Lane& lane;
  std::unique_lock<SpinLock> lock;
};

[[noreturn, gnu::noinline]] void throw_race(Call& call, StreamState& stream, const Touch& first,
                                            const Touch& second, const Use& use) {
  Race race{first,     state->lanes[first.lane].label_at(first.count), second, "",
            use.block, state->waited_by_any[first.lane] >= first.count};
  call.lock.unlock();
  race.second_stream = stream.label();
  throw RaceError(describe(race));
}

}  // namespace

void set_hazards(DeviceState& device, Hazards hazards) {
  std::unordered_map<const Allocation*, Watched> forgotten;
  const std::lock_guard lock(checker_lock);
  if (state == nullptr && hazards != Hazards::check) return;
  if (state == nullptr) state = new Checker;
  state->checked.erase(&device);
  if (hazards == Hazards::check) state->checked.insert(&device);
  if (checking() != !state->checked.empty()) {  // Waits go unseen while nothing is checked.
    forgotten.swap(state->blocks);
    state->recent = {};
  }
  any_device_checked = !state->checked.empty();
}

void check_slowly(StreamState& stream, const char* op, Uses uses, By by) {
  require_host_thread(op);
  const Site site = current_site();
  Call call(stream);
  Lane& lane = call.lane;
  if (by == By::host) {
    for (const OpenAccess& open : state->open) {
      if (open.thread == call.host.id) lane.clock.merge(open.clock);
    }
  }
  const std::uint64_t count = lane.clock[lane.index] + 1;
  const auto touch = [&](const Use& use) {
    return Touch{use.range, op, count, lane.index, call.host.id, site, use.access};
  };
  for (const Use& use : uses) {
    if (use.range.empty()) continue;
    Watched& block = state->block_of(use);
    block.shadow.conflicts(use.range, use.access, [&](const Touch& old) {
      if (old.lane == lane.index || call.comes_after(old)) [[likely]]
        return;
      if (block.trusted) return lane.clock.advance(old.lane, old.count);
      if (state->checked.contains(&stream.device())) throw_race(call, stream, old, touch(use), use);
    });
  }
  lane.clock.advance(lane.index, count);
  lane.note_access(call.host.id);
  for (const Use& use : uses) {
    if (!use.range.empty()) state->block_of(use).shadow.record(touch(use));
  }
}

Mark mark_slowly(StreamState& stream) {
  const Call call(stream);
  return std::make_shared<VectorClock>(call.lane.clock);
}

Mark mark(const DeviceState& device) {
  if (!checking()) return nullptr;
  const std::lock_guard lock(checker_lock);
  return std::make_shared<VectorClock>(state->lanes.everything_on(device));
}

Mark mark(const Use& use) {
  if (!checking()) return nullptr;
  auto clock = std::make_shared<VectorClock>();
  const std::lock_guard lock(checker_lock);
  state->block_of(use).shadow.conflicts(
      use.range, use.access, [&](const Touch& old) { clock->advance(old.lane, old.count); });
  return clock;
}

void stream_waits(StreamState& stream, const Mark& mark) {
  if (!mark || !checking()) return;
  const Call call(stream);
  call.lane.clock.merge(*mark);
}

void host_has_waited(const Mark& mark) {
  Host& host = this_host();
  const std::lock_guard lock(checker_lock);
  host.clock.merge(*mark);
  host.version = ++state->versions;
  state->waited_by_any.merge(*mark);
  state->lanes.note_wait(host.id, host.clock);
}

void open_access(const void* owner, StreamState& stream) {
  if (!checking() || !stream.synchronous()) return;
  const Call call(stream);
  state->open.push_back({owner, call.host.id, call.lane.clock});
}

void close_access(const void* owner) noexcept {
  if (!checking()) return;  // One that is left behind covers only what has been forgotten.
  const std::lock_guard lock(checker_lock);
  std::erase_if(state->open, [&](const OpenAccess& open) { return open.owner == owner; });
}

void trust(const Use& use) {
  if (!checking()) return;
  const std::lock_guard lock(checker_lock);
  state->block_of(use).trusted = true;
}

void forget(const Use& use) {
  const std::lock_guard lock(checker_lock);
  if (checking()) state->block_of(use).shadow.forget(use.range);
}

void leave(StreamState& stream) noexcept {
  const std::lock_guard lock(checker_lock);
  state->lanes.leave(*stream.watch().lane.exchange(nullptr));
}

}  // namespace devhal::detail::races
