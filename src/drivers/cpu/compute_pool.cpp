#include "drivers/cpu/compute_pool.h"

#include "core/observer.h"
#include "drivers/cpu/scheduler.h"

namespace devhal::detail::cpu {

ComputePool::ComputePool(int threads) : scheduler_(std::make_unique<Scheduler>(threads)) {}
ComputePool::~ComputePool() = default;

void ComputePool::set_threads(int threads) { scheduler_->set_seats(threads); }
void ComputePool::halt() noexcept { scheduler_->halt(); }
int ComputePool::waiting() const { return scheduler_->waiting(); }

void ComputePool::restart_in_child() {
  const Scheduler* abandoned = scheduler_.release();
  scheduler_ = std::make_unique<Scheduler>(abandoned->seats_at_fork());
}

Team::Team(ComputePool& pool, int priority) : priority_(priority) {
  Scheduler& scheduler = *pool.scheduler_;
  if (scheduler.halted_by_this_thread()) return;  // An exit handler may still compute.
  width_ = scheduler.enter(priority);
  notify(&Observer::core_taken);
  entered_ = std::chrono::steady_clock::now();
  scheduler_ = &scheduler;
}

void Team::share(std::int64_t chunks, ChunkBody body) { scheduler_->run(priority_, chunks, body); }

void Team::leave() noexcept {
  notify(&Observer::core_left);
  scheduler_->leave(std::chrono::steady_clock::now() - entered_);
}

}  // namespace devhal::detail::cpu
