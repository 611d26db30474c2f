#include "drivers/opencl/compilation.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <vector>

namespace devhal::detail::opencl {
namespace {

constinit std::atomic<int> launching{0};
constinit std::mutex mutex;

std::vector<std::shared_ptr<Event>>& commands() {
  static auto* const events = new std::vector<std::shared_ptr<Event>>;
  return *events;
}

bool has_ended(const std::shared_ptr<Event>& event) { return event->status() <= 0; }

}  // namespace

Compilation::Compilation() { ++launching; }
Compilation::~Compilation() { --launching; }

void Compilation::lasts_until(std::shared_ptr<Event> event) {
  const std::lock_guard lock(mutex);
  // Only the oldest are looked at, so that a long backlog costs nothing.
  commands().erase(commands().begin(), std::ranges::find_if_not(commands(), has_ended));
  commands().push_back(std::move(event));
}

bool Compilation::any_under_way() noexcept {
  bool any = true;
  ignoring_errors([&] {
    if (launching > 0) return;
    const std::unique_lock lock(mutex, std::try_to_lock);
    if (!lock) return;
    any = !commands().empty();
    if (any) call_on_fresh_thread([&] { any = !std::ranges::all_of(commands(), has_ended); });
  });
  return any;
}

}  // namespace devhal::detail::opencl
