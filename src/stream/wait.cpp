#include "stream/wait.h"

#include <algorithm>
#include <thread>

#include "base/text.h"
#include "devhal/error.h"

namespace devhal::detail {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;
using std::chrono::steady_clock;

namespace {

/// About what it costs to sleep and be woken.
constexpr nanoseconds kSpin = 100us;
constexpr nanoseconds kInterruptPeriod = 25ms;

/// A sleep overshoots by 50 microseconds or more, so polling spins until that is a small part of
/// the wait, and then naps for a small part of the time so far.
struct Pace {
  nanoseconds spin;
  int divisor;  ///< A nap lasts the time so far over this.
};
constexpr Pace kOnSharedCore{2ms, 64};
constexpr Pace kOnSpareCore{20ms, 256};  // It ends a wait at most 0.7% late.

}  // namespace

void install_frontend(const Frontend* frontend) { installed_frontend.store(frontend); }

void refuse_on_stream_thread(const char* action) {
  throw DeviceError(concat(action, ": a launched function may not submit work or wait for any; ",
                           "do it before or after the launch"));
}

void Unlocked::unlock() noexcept {
  const Frontend* front = frontend();
  if (front == nullptr) return;
  const Caller caller =
      observed() ? Caller{front->call_stack(observed_depth), front->trace_range()} : Caller{};
  token_ = front->unlock();
  if (token_ != nullptr) caller_while_unlocked = caller;
}

void ForeignCall::note_caller() noexcept {
  const Frontend* front = frontend();
  if (front == nullptr || front->holds_lock()) return;
  const CallStack stack = front->call_stack_aside(1);
  caller_while_unlocked = {stack[0] != 0 ? stack : CallStack{kLibrarySite}, 0};
  noted_ = true;
}

void Unlocked::relock() noexcept {
  caller_while_unlocked = {};
  frontend()->relock(token_);
}

void Signal::want(std::uint64_t target) {
  std::uint64_t wanted = wanted_.load();
  while (target < wanted && !wanted_.compare_exchange_weak(wanted, target)) {
  }
}

void Signal::sleep(const std::atomic<std::uint64_t>& counter, std::uint64_t target,
                   nanoseconds limit) {
  const std::uint32_t seen = wakeups_.load();
  want(target);
  if (counter.load() < target) futex_wait(wakeups_, seen, limit);
}

bool Signal::ring_at(const std::atomic<std::uint64_t>& counter, std::uint64_t target) {
  rings_ = true;
  want(target);
  return counter.load() >= target;
}

void Signal::ring_bell() {
  bell.fetch_add(1);
  futex_wake_all(bell);
}

void Signal::wake() {
  wanted_.store(UINT64_MAX);
  wakeups_.fetch_add(1);
  futex_wake_all(wakeups_);
  if (rings_.exchange(false)) ring_bell();
}

bool Spinner::spin(nanoseconds budget) {
  constexpr unsigned kPauses = 48;
  if (++rounds_ < kPauses) {
    cpu_relax();
    return true;
  }
  const Time now = steady_clock::now();
  if (rounds_ == kPauses) start_ = now;
  if (now - start_ > budget) return false;
  std::this_thread::yield();  // What we wait for may need this very core.
  return true;
}

Wait::Wait(Kind kind, Timeout timeout, const char* action)
    : kind_(kind), timeout_(timeout), blocked_(action) {
  if (timeout && !(*timeout >= 0)) {
    throw ValueError(concat("timeout must be 0 or more seconds, not ", *timeout));
  }
}

void Wait::begin() {
  if (begun_) return;
  begun_ = true;
  last_check_ = start_ = steady_clock::now();
  if (kind_ == Kind::internal) return;
  blocked_.begin();
  unlocked_.emplace();
}

bool Wait::spin(nanoseconds budget) {
  if (kind_ != Kind::internal) begin();
  if (kind_ == Kind::sleeping || timeout_ == 0.0) return false;
  return spinner_.spin(budget);
}

nanoseconds Wait::allowance() {
  begin();
  const auto now = steady_clock::now();
  nanoseconds allowed = nanoseconds::max();
  if (const Frontend* front = frontend(); front != nullptr && kind_ != Kind::internal) {
    const bool may_lock = !ForeignCall::active() || (unlocked_ && unlocked_->released());
    if (may_lock && now - last_check_ >= kInterruptPeriod) {
      last_check_ = now;
      front->check_interrupt();
    }
    allowed = kInterruptPeriod;
  }
  if (timeout_) {
    const double left = *timeout_ - std::chrono::duration<double>(now - start_).count();
    const auto step = std::chrono::duration<double>(std::min(left, 3600.0));
    allowed = std::min(allowed, std::chrono::duration_cast<nanoseconds>(step));
  }
  return allowed;
}

bool Wait::until_reached(const std::atomic<std::uint64_t>& counter, std::uint64_t target,
                         Signal& signal) {
  while (counter.load(std::memory_order_acquire) < target) {
    if (spin(kSpin)) continue;
    const nanoseconds allowed = allowance();
    if (allowed <= 0ns) return counter.load(std::memory_order_acquire) >= target;
    signal.sleep(counter, target, allowed);
  }
  return true;
}

bool Wait::nap(Core core) {
  const Pace pace = core == Core::spare ? kOnSpareCore : kOnSharedCore;
  const std::chrono::duration<double> longest(std::min(timeout_.value_or(1), 1.0));
  if (spin(std::min(pace.spin, std::chrono::duration_cast<nanoseconds>(longest)))) return true;
  const nanoseconds allowed = allowance();
  if (allowed <= 0ns) return false;
  const nanoseconds share = (steady_clock::now() - start_) / pace.divisor;
  std::this_thread::sleep_for(std::min(allowed, std::clamp<nanoseconds>(share, 20us, 2ms)));
  return true;
}

}  // namespace devhal::detail
