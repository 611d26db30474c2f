#include "standins/common/queue.h"

#include <map>
#include <thread>
#include <utility>
#include <vector>

#include "standins/common/control.h"

namespace standin {
namespace {

struct Registry {
  std::map<const void*, std::shared_ptr<Queue>> open;
  std::vector<Fence> gates;
  std::int64_t opened = 0;
};

thread_local bool working = false;

Fence new_fence() { return std::make_shared<Fence::element_type>(); }

void signal(const Fence& fence) {
  *fence = std::chrono::steady_clock::now();
  announce();
}

}  // namespace

Queue::Queue(Health& health)
    : health_(health),
      random_(setting("SEED", 1) * 7919 + ++the<Registry>().opened),
      longest_delay_(setting("DELAY_US", 200)) {}

std::shared_ptr<Queue> Queue::open(Health& health) {
  std::shared_ptr<Queue> queue(new Queue(health));
  the<Registry>().open[queue.get()] = queue;
  return queue;
}

Queue& Queue::from_handle(const void* handle) {
  const auto found = the<Registry>().open.find(handle);
  require(found != the<Registry>().open.end(), "the stream does not exist, or was destroyed");
  return *found->second;
}

void Queue::close() {
  open_.reset();
  arrival_.notify_one();
  the<Registry>().open.erase(this);
}

void Queue::push(const char* kind, std::function<void()> body) {
  add({.kind = kind, .body = std::move(body)});
}

Fence Queue::record() {
  Fence fence = new_fence();
  add({.signal = fence});
  return fence;
}

void Queue::wait(Fence fence) {
  if (!reached(fence)) add({.after = std::move(fence)});
}

bool Queue::inside_work() { return working; }

void Queue::add(Item item) {
  items_.push_back(std::move(item));
  arrival_.notify_one();
  if (!std::exchange(started_, true)) {
    std::thread([self = shared_from_this()] { self->serve(); }).detach();
  }
}

void Queue::serve() {
  working = true;
  auto lock = take_lock();
  while (true) {
    arrival_.wait(lock, [&] { return !items_.empty() || !open_; });
    if (items_.empty()) return;
    const Item& item = items_.front();
    block_until([&] { return reached(item.after) || health_.fault != 0; });
    if (item.body && health_.fault == 0) health_.fault = take_injected(item.kind);
    if (item.body && health_.fault == 0) run(item, lock);
    if (item.signal) signal(item.signal);
    items_.pop_front();
    announce();
  }
}

void Queue::run(const Item& item, std::unique_lock<std::mutex>& lock) {
  // Most work is not delayed, or a suite of many small ops would spend its time asleep.
  const bool delayed = longest_delay_ > 0 && random_() % 8 == 0;
  lock.unlock();
  if (delayed) std::this_thread::sleep_for(std::chrono::microseconds(random_() % longest_delay_));
  try {
    item.body();
    lock.lock();
  } catch (const Misuse& misuse) {
    lock.lock();
    report(item.kind, misuse.what());
    health_.fault = misuse.status != 0 ? misuse.status : health_.misuse_status;
  }
}

}  // namespace standin

std::int64_t standin_close_gate(std::uintptr_t stream) {
  using namespace standin;
  std::int64_t gate = -1;
  enter("standin_close_gate", 1, [&] {
    std::vector<Fence>& gates = the<Registry>().gates;
    Queue::from_handle(reinterpret_cast<void*>(stream)).wait(gates.emplace_back(new_fence()));
    gate = std::ssize(gates) - 1;
  });
  return gate;
}

void standin_open_gate(std::int64_t gate) {
  using namespace standin;
  enter("standin_open_gate", 1, [&] {
    const std::vector<Fence>& gates = the<Registry>().gates;
    require(gate >= 0 && gate < std::ssize(gates), "the gate does not exist");
    signal(gates[gate]);
  });
}
