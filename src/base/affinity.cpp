#include "base/affinity.h"

#include <sched.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <utility>

#include "base/lifecycle.h"
#include "base/text.h"
#include "base/thread.h"
#include "devhal/error.h"

namespace devhal::detail {
namespace {

constexpr pid_t kThisThread = 0;

class Mask {
 public:
  /// Empty if the system does not tell.
  static Mask of(pid_t thread) {
    Mask mask;
    sched_getaffinity(thread, sizeof mask.sets_, mask.sets_.data());
    return mask;
  }
  explicit Mask(const std::vector<int>& cores) {
    for (const int core : cores) CPU_SET_S(core, sizeof sets_, sets_.data());
  }

  /// The system leaves out the cores that the thread may not use, and refuses an empty mask.
  bool give_to(pid_t thread) const {
    return sched_setaffinity(thread, sizeof sets_, sets_.data()) == 0;
  }
  bool has(int core) const { return CPU_ISSET_S(core, sizeof sets_, sets_.data()); }
  void remove(int core) { CPU_CLR_S(core, sizeof sets_, sets_.data()); }
  int count() const { return CPU_COUNT_S(sizeof sets_, sets_.data()); }
  bool operator==(const Mask& other) const {
    return CPU_EQUAL_S(sizeof sets_, sets_.data(), other.sets_.data());
  }

 private:
  Mask() = default;

  std::array<cpu_set_t, kMostCores / CPU_SETSIZE> sets_{};
};

constinit std::mutex mutex;
constinit std::optional<Mask> chosen;
constinit BoundThread* threads = nullptr;
constinit std::atomic<unsigned> bindings{0};  ///< How often `chosen` has changed.

HeldAcrossFork affinity_across_fork(mutex, LockRank::leaf, [] { threads = nullptr; });

/// Needs the mutex.
Mask bound_cores() { return chosen ? *chosen : Mask::of(getpid()); }

}  // namespace

void require_cores(const std::vector<int>& cores) {
  if (cores.empty()) return;
  // Only trying tells: a thread may widen its affinity as far as its cpuset goes.
  const Mask before = Mask::of(kThisThread);
  const bool any = Mask(cores).give_to(kThisThread);
  const Mask granted = Mask::of(kThisThread);
  before.give_to(kThisThread);
  for (const int core : cores) {
    if (any && granted.has(core)) continue;
    throw ValueError(concat("cpu_affinity: core ", core, " is not available to this process"));
  }
}

void bind_threads(const std::vector<int>& cores) {
  const std::optional<Mask> wanted = cores.empty() ? std::nullopt : std::optional(Mask(cores));
  if (const std::lock_guard lock(mutex); wanted == chosen) return;
  require_cores(cores);
  const std::lock_guard lock(mutex);
  chosen = wanted;
  ++bindings;
  const Mask mask = bound_cores();
  for (const BoundThread* thread = threads; thread != nullptr; thread = thread->next_) {
    mask.give_to(thread->id_);
  }
}

int bound_core_count() {
  const std::lock_guard lock(mutex);
  const int count = bound_cores().count();
  return count != 0 ? count : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
}

void step_off(int core) {
  if (core < 0 || sched_getcpu() != core) return;
  const unsigned bindings_before = bindings;
  const Mask allowed = Mask::of(kThisThread);
  Mask others = allowed;
  others.remove(core);
  if (!others.give_to(kThisThread)) return;
  allowed.give_to(kThisThread);
  if (bindings == bindings_before) return;
  const std::lock_guard lock(mutex);  // `allowed` may have overwritten the new binding.
  bound_cores().give_to(kThisThread);
}

BoundThread::BoundThread(Default cores) noexcept : id_(thread_id()) {
  const std::lock_guard lock(mutex);
  next_ = std::exchange(threads, this);
  if (chosen || cores == Default::process) bound_cores().give_to(kThisThread);
}

BoundThread::~BoundThread() {
  const std::lock_guard lock(mutex);
  BoundThread** link = &threads;
  while (*link != nullptr && *link != this) link = &(*link)->next_;
  if (*link != nullptr) *link = next_;  // The child of a fork has an empty list.
}

}  // namespace devhal::detail
