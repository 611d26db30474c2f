// A MemPool's sleep and wake. Every step that can fail comes before the first that loses anything.

#include "pool/sleep.h"

#include <unistd.h>

#include <vector>

#include "base/lifecycle.h"
#include "base/text.h"
#include "base/thread.h"
#include "runtime/mem_pool.h"
#include "runtime/saved_contents.h"
#include "runtime/stream_table.h"
#include "stream/capture.h"
#include "stream/host_wait.h"

namespace devhal {

using namespace detail;

namespace {

using Part = MemPoolState::Part;

/// Lets one thread at a time change whether a pool sleeps. A fork cannot take it as it does a lock,
/// since its holder waits for queued work. So a child ignores its parent's holder, and the pool is
/// asleep there, in a state that `wake` can finish from.
class Turn {
 public:
  Turn(const char* op, MemPoolState& pool) : turn_(pool.turn) {
    require_host_thread(op);
    require_no_capture(op);
    const std::uint64_t process = fork_depth() + 1;
    const std::uint64_t own = process << 32 | static_cast<std::uint32_t>(thread_id());
    if (turn_ == own) {
      throw DeviceError(
          concat(op, ": this thread is in the middle of the pool's sleep() or wake()"));
    }
    Wait(Wait::Kind::spinning, {}, op).until([&] {
      std::uint64_t holder = turn_;
      return holder >> 32 != process && turn_.compare_exchange_strong(holder, own);
    });
  }
  ~Turn() { turn_ = 0; }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  std::atomic<std::uint64_t>& turn_;
};

template <class Visit>
void for_each_part(MemPoolState& pool, Visit visit) {
  for (Part* part = pool.parts; part != nullptr; part = part->next) visit(*part);
}

/// Ends a sleep or a wake, whether or not it has succeeded.
void leave(MemPoolState& pool, bool awake) noexcept {
  for_each_part(pool, [&](Part& part) {
    if (!part.device.inherited()) thaw(part.sub_pool, awake);
    if (awake) part.saved.reset();
  });
  pool.budget->asleep = !awake;
}

/// Other libraries' streams included.
void wait_for_device(DeviceState& device, Wait& wait) {
  for (StreamState* stream : streams_of(device.compute()).all())
    wait_or_time_out("sleep", stream->own_frontier(), wait);
  if (device.device().is_host()) return;
  Drains& drains = device.drains();
  const std::uint64_t drain = drains.next();
  const std::uint64_t refusals = drains.refusals();
  wait.until([&] {
    drains.demand(drain);
    return drains.finished(drain) || drains.refusals() != refusals;
  });
  if (drains.finished(drain)) return;
  device.require_healthy();
  throw DeviceError(concat("sleep: another library is capturing a graph on ", device.device().str(),
                           ", so its work cannot be waited for; end that capture first"));
}

/// It leaves the failures of that work for the user's next wait.
void wait_for_uses(Part& part, const Clock& uses) {
  Wait wait(Wait::Kind::spinning, {}, "sleep");
  for (const Point& point : uses) wait_or_time_out("sleep", point, wait);
  if (part.has_unseen_uses) wait_for_device(part.device, wait);
  wait.until([&] { return !is_being_filled(part.sub_pool); });
  part.device.require_healthy();
}

}  // namespace

void MemPool::sleep(bool keep) const {
  MemPoolState& pool = *state_;
  const Turn turn("sleep", pool);
  if (pool.allocator) {
    throw DeviceError(concat("sleep: the MemPool ", quoted(name()),
                             " has its memory from a PluggableAllocator, whose pages cannot move"));
  }
  if (pool.budget->asleep.exchange(true)) return;

  struct Step {
    Part& part;
    Clock uses;
    std::vector<Content> contents = {};
  };
  std::vector<Step> steps;
  FailurePtr lost;
  try {
    for_each_part(pool, [&](Part& part) {
      part.device.require_healthy();
      steps.push_back({part, freeze(part.sub_pool)});
    });
    for (auto& [part, uses, contents] : steps) {
      wait_for_uses(part, uses);
      contents = contents_of(part.sub_pool);
      if (keep) part.saved = std::make_shared<SavedContents>(part.device, contents);
    }
    lost = silent_failure(concat("its contents were dropped when the MemPool ", quoted(name()),
                                 " slept; overwrite it, or sleep with keep=True"));
  } catch (...) {
    leave(pool, true);
    throw;
  }

  for (const Step& step : steps) {
    for (const auto& [use, foreign] : step.contents) {
      // Nothing would tell us when another library overwrites its own.
      if (!keep && !foreign) set_poison({&use, 1}, lost);
      notify(&Observer::addresses_released, use);
    }
    vacate(step.part.sub_pool);
  }
  if (any_poison()) sweep_poison(Progress::watch_all_issued);
  leave(pool, false);
}

void MemPool::wake() const {
  MemPoolState& pool = *state_;
  const Turn turn("wake", pool);
  if (!pool.budget->asleep) return;
  std::vector<Part*> refilled;
  try {
    for_each_part(pool, [&](Part& part) {
      refilled.reserve(refilled.size() + 1);
      if (part.device.checked([&] { return refill(part.sub_pool); })) refilled.push_back(&part);
    });
    for_each_part(pool, [](Part& part) {
      if (part.saved) part.saved->restore(contents_of(part.sub_pool));
    });
  } catch (...) {
    for (Part* part : refilled) vacate(part->sub_pool);
    leave(pool, false);
    throw;
  }
  for_each_part(pool, [](Part& part) {
    if (const std::shared_ptr<SavedContents> saved = std::move(part.saved)) saved->release();
  });
  leave(pool, true);
}

}  // namespace devhal
