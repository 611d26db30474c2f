#include "errands.h"

#include <pthread.h>

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "interpreter.h"

namespace devhal::python {
namespace {

struct Errand {
  std::function<void()> run;
  bool started = false;
  bool ended = false;
};

struct Errands {
  std::mutex mutex;
  std::condition_variable added;
  std::condition_variable advanced;
  std::deque<std::shared_ptr<Errand>> waiting;
  bool has_thread = false;
};

/// A forked child begins afresh, since it lacks the thread and all callers.
Errands& errands() {
  static Errands* state = [] {
    pthread_atfork(nullptr, nullptr, [] { state = new Errands; });
    return new Errands;
  }();
  return *state;
}

/// The GIL is held.
void run_next(Errands& state) {
  std::unique_lock lock(state.mutex);
  if (state.waiting.empty()) return;
  const std::shared_ptr<Errand> errand = std::move(state.waiting.front());
  state.waiting.pop_front();
  errand->started = true;
  lock.unlock();
  try {
    errand->run();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): its caller does without.
  }
  lock.lock();
  errand->ended = true;
}

void work(Errands& state) {
  constexpr std::chrono::seconds kLinger(1);
  pthread_setname_np(pthread_self(), "devhal-errands");
  std::unique_lock lock(state.mutex);
  while (state.added.wait_for(lock, kLinger, [&] { return !state.waiting.empty(); })) {
    lock.unlock();
    if (!with_gil([&] { run_next(state); })) return;
    state.advanced.notify_all();
    lock.lock();
  }
  state.has_thread = false;
}

}  // namespace

void run_errand(std::function<void()> errand, std::chrono::milliseconds to_start,
                std::optional<std::chrono::milliseconds> to_end) {
  Errands& state = errands();
  const auto own = std::make_shared<Errand>(std::move(errand));
  const auto ended = [&] { return own->ended; };
  std::unique_lock lock(state.mutex);
  if (!state.has_thread) std::thread(work, std::ref(state)).detach();
  state.has_thread = true;
  state.waiting.push_back(own);
  state.added.notify_one();
  if (state.advanced.wait_for(lock, to_start, ended)) return;
  if (!own->started) {
    std::erase(state.waiting, own);
  } else if (to_end) {
    state.advanced.wait_for(lock, *to_end, ended);
  } else {
    state.advanced.wait(lock, ended);
  }
}

}  // namespace devhal::python
