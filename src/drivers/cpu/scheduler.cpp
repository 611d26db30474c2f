#include "drivers/cpu/scheduler.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <exception>
#include <mutex>
#include <utility>

#include "base/affinity.h"
#include "base/float_mode.h"
#include "base/thread.h"
#include "core/observer.h"

namespace devhal::detail::cpu {
namespace {

using namespace std::chrono_literals;

constexpr int kMostSeats = 1024;
/// Bridges the gap between two kernels, and costs about as much as a few wake-ups.
constexpr auto kSpin = 200us;
/// A waiter that was woken for a seat and lost it looks again by itself, this often, so that the
/// winner does not pay for a wake-up after every kernel. Then it insists.
constexpr auto kNap = 500us;
constexpr int kPatience = 8;

thread_local Scheduler::Caller seat{};  // How this caller took its seat.

template <class Node>
void insert_by_rank(Node*& head, Node& node) {
  Node** link = &head;
  while (*link != nullptr && (*link)->rank <= node.rank) link = &(*link)->next;
  node.next = std::exchange(*link, &node);
}

template <class Node>
void unlink(Node*& head, Node& node) {
  Node** link = &head;
  while (*link != &node) link = &(*link)->next;
  *link = node.next;
}

}  // namespace

struct Scheduler::Waiter {
  Rank rank;
  bool insists = false;
  bool napping = false;
  Waiter* next = nullptr;
  Bell bell{};
};

struct Scheduler::Job {
  Rank rank;  // Of its workers.
  std::int64_t chunks;
  ChunkBody body;
  int core = sched_getcpu();  // Its caller's.
  Job* next = nullptr;
  int workers = 0;
  bool closed = false;  // Its caller is waiting for the workers to finish.
  Bell finished{};
  alignas(kCacheLine) std::atomic<std::int64_t> claimed{0};

  std::int64_t unclaimed() const {
    return std::max<std::int64_t>(chunks - claimed.load(std::memory_order_relaxed), 0);
  }
  bool run_one() {
    const std::int64_t chunk = claimed.fetch_add(1, std::memory_order_relaxed);
    if (chunk < chunks) body(chunk);
    return chunk + 1 < chunks;
  }
};

struct Scheduler::Worker {
  std::thread thread;
  Worker* next = nullptr;
  Worker* next_idle = nullptr;
  Bell bell;
};

/// Holds the lock, and keeps system calls for when it has let go.
class Scheduler::Section {
 public:
  explicit Section(Scheduler& scheduler) : scheduler_(scheduler) { scheduler_.lock_.lock(); }
  ~Section() { unlock(); }
  Section(const Section&) = delete;
  Section& operator=(const Section&) = delete;

  void ring(Bell& bell) {
    if (!bell.ring()) return;
    if (sleeper_count_ == sleepers_.size()) return bell.wake();
    sleepers_[sleeper_count_++] = &bell;
  }
  void start_worker() { ++starts_; }
  bool wakes_anyone() const { return sleeper_count_ > 0 || starts_ > 0; }

  template <class Action>
  void unlocked(const Action& action) {
    unlock();
    action();
    scheduler_.lock_.lock();
  }

 private:
  void unlock() noexcept {
    scheduler_.lock_.unlock();
    while (sleeper_count_ > 0) sleepers_[--sleeper_count_]->wake();
    for (; starts_ > 0; --starts_) scheduler_.start_worker();
  }

  Scheduler& scheduler_;
  std::array<Bell*, 64> sleepers_;
  std::size_t sleeper_count_ = 0;
  int starts_ = 0;
};

Scheduler::Scheduler(int seats) : seats_(std::clamp(seats, 1, kMostSeats)) {}

Scheduler::~Scheduler() {
  {
    Section section(*this);
    while (starting_ > 0) section.unlocked([] { std::this_thread::yield(); });
    closing_ = true;
    for (Worker* worker = workers_; worker != nullptr; worker = worker->next) {
      section.ring(worker->bell);
    }
  }
  for (Worker* worker = workers_; worker != nullptr; worker = worker->next) worker->thread.join();
  while (workers_ != nullptr) delete std::exchange(workers_, workers_->next);
}

void Scheduler::set_seats(int seats) {
  Section section(*this);
  if (seats_ == 0) return;  // Halted.
  seats_ = std::clamp(seats, 1, kMostSeats);
  offer_seats(section, true);
}

void Scheduler::halt() noexcept {
  Section section(*this);
  halter_.store(std::this_thread::get_id(), std::memory_order_relaxed);
  seats_ = 0;
  offer_seats(section, false);
  while (taken_ > 0) section.unlocked([] { std::this_thread::sleep_for(kNap); });
}

bool Scheduler::halted_by_this_thread() const {
  return halter_.load(std::memory_order_relaxed) == std::this_thread::get_id();
}

int Scheduler::waiting() {
  const Section section(*this);
  int count = 0;
  for (const Waiter* waiter = waiters_; waiter != nullptr; waiter = waiter->next) ++count;
  return count;
}

int Scheduler::enter(int priority) {
  Section section(*this);
  Waiter waiter{caller_rank(priority)};
  wait_for_seat(section, waiter);
  // The kernel often wakes a caller beside a busy one, as the core being left is not yet idle.
  const auto in_use = [this](int core) {
    return std::ranges::count(callers_, core, &Caller::core) != 0;
  };
  if (const int core = sched_getcpu(); in_use(core)) section.unlocked([core] { step_off(core); });
  // Cutting a kernel for threads that will not come only repeats work, such as packing.
  const std::int64_t rivals =
      claims_before(worker_rank(priority), nullptr) +
      std::ranges::count_if(callers_, [&](Caller other) { return other.priority <= priority; });
  callers_.push_back(seat = {sched_getcpu(), priority});
  return static_cast<int>(std::max<std::int64_t>(seats_ - rivals, 1));
}

void Scheduler::leave(std::chrono::nanoseconds stayed) noexcept {
  Section section(*this);
  --taken_;
  if (const auto own = std::ranges::find(callers_, seat); own != callers_.end())
    callers_.erase(own);
  offer_seats(section, stayed > kNap);  // After a long kernel, a wake-up is cheap by comparison.
}

void Scheduler::run(int priority, std::int64_t chunks, ChunkBody body) {
  Job job{worker_rank(priority), chunks, body};
  job.claimed.store(1, std::memory_order_relaxed);
  Section section(*this);
  insert_by_rank(jobs_, job);
  offer_seats(section, true);
  const bool woke = section.wakes_anyone();
  section.unlocked([&] {
    if (woke) std::this_thread::yield();  // A worker that woke on this core can then step off.
    body(0);
    do {
      if (!outranked(caller_rank(priority)) || job.unclaimed() == 0) continue;
      notify(&Observer::core_left);
      {
        Section inner(*this);
        --taken_;
        Waiter waiter{caller_rank(priority), true};
        wait_for_seat(inner, waiter);
      }
      notify(&Observer::core_taken);
    } while (job.run_one());
  });
  unlink(jobs_, job);
  job.closed = true;
  offer_seats(section, false);
  while (job.workers > 0) section.unlocked([&] { job.finished.wait(kSpin); });
}

/// The seats that others are owed first, counted no further than there are seats.
std::int64_t Scheduler::claims_before(Rank rank, const Waiter* self) const {
  std::int64_t claims = 0;
  for (const Waiter* waiter = waiters_; waiter != self && claims < seats_; waiter = waiter->next) {
    if (waiter->rank > rank || (waiter->rank == rank && !waiter->insists)) break;
    ++claims;
  }
  for (const Job* job = jobs_; job != nullptr && job->rank < rank; job = job->next) {
    claims += job->unclaimed();
  }
  return claims;
}

bool Scheduler::has_room(Rank rank, const Waiter* self) const {
  return taken_ + claims_before(rank, self) < seats_;
}

Scheduler::Job* Scheduler::job_to_help() const {
  Job* job = jobs_;
  while (job != nullptr && job->unclaimed() == 0) job = job->next;
  return job != nullptr && has_room(job->rank) ? job : nullptr;
}

/// Follows every change of state. Calls a thread for each free seat that someone has a claim to;
/// napping waiters only if `rouse`.
void Scheduler::offer_seats(Section& section, bool rouse) {
  Rank best = taken_ > seats_ ? INT64_MIN : INT64_MAX;
  if (waiters_ != nullptr) best = std::min(best, waiters_->rank);
  if (jobs_ != nullptr) best = std::min(best, jobs_->rank);
  best_claim_.store(best, std::memory_order_relaxed);

  Waiter* waiter = waiters_;
  const Job* job = jobs_;
  std::int64_t wanted = 0;
  for (std::int64_t free = seats_ - taken_; free > 0 && (waiter != nullptr || job != nullptr);) {
    if (job == nullptr || (waiter != nullptr && waiter->rank < job->rank)) {
      if (rouse || !waiter->napping) section.ring(waiter->bell);
      waiter = waiter->next;
      --free;
    } else {
      const std::int64_t share = std::min(free, job->unclaimed());
      wanted += share;
      free -= share;
      job = job->next;
    }
  }
  for (; called_ < wanted; ++called_) {
    if (idle_ != nullptr) {
      section.ring(std::exchange(idle_, idle_->next_idle)->bell);
    } else if (worker_count_ < seats_) {
      ++worker_count_;
      ++starting_;
      section.start_worker();
    } else {
      break;
    }
  }
}

void Scheduler::wait_for_seat(Section& section, Waiter& waiter) {
  if (!has_room(waiter.rank)) {
    insert_by_rank(waiters_, waiter);
    for (int losses = 0; losses == 0 || !has_room(waiter.rank, &waiter); ++losses) {
      waiter.insists = waiter.insists || losses > kPatience;
      waiter.napping = losses > 0 && !waiter.insists;
      const Bell::Duration sleep = waiter.napping ? kNap : Bell::Duration::max();
      offer_seats(section, false);
      section.unlocked([&] { waiter.bell.wait(0ns, sleep); });
    }
    unlink(waiters_, waiter);
  }
  ++taken_;
  offer_seats(section, true);
}

void Scheduler::start_worker() noexcept {
  // A worker inherits this mask, so that signals go to the program's own threads.
  sigset_t all, before;
  sigfillset(&all);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF}) sigdelset(&all, fault);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  try {
    auto worker = std::make_unique<Worker>();
    worker->thread = start_thread([this, &self = *worker] { work(self); });
    const std::lock_guard lock(lock_);
    worker->next = workers_;
    workers_ = worker.release();
    --starting_;
  } catch (const std::exception&) {  // Callers run the chunks that nobody else takes.
    const std::lock_guard lock(lock_);
    --worker_count_;
    --starting_;
    --called_;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void Scheduler::work(Worker& worker) {
  const BoundThread bound(BoundThread::Default::process);
  pthread_setname_np(pthread_self(), "devhal-compute");
  const DefaultFloatMode mode;
  Section section(*this);
  while (!closing_) {
    --called_;
    while (Job* job = job_to_help()) {
      ++taken_;
      ++job->workers;
      section.unlocked([&] {
        // Linux often wakes a worker on its caller's core, above all in virtual machines, and takes
        // many milliseconds to part them.
        step_off(job->core);
        while (job->run_one() && !outranked(job->rank)) {
        }
      });
      --taken_;
      if (--job->workers == 0 && job->closed) section.ring(job->finished);
    }
    if (closing_) break;
    worker.next_idle = std::exchange(idle_, &worker);
    offer_seats(section, true);
    const Bell::Duration spin = waiters_ == nullptr ? kSpin : 0ns;
    section.unlocked([&] { worker.bell.wait(spin); });
  }
}

}  // namespace devhal::detail::cpu
