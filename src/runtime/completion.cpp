#include "devhal/detail/frontend.h"
#include "runtime/event.h"
#include "runtime/internals.h"
#include "stream/capture.h"
#include "stream/host_wait.h"
#include "stream/watches.h"

namespace devhal::detail {

struct Completion::State {
  Moment moment;
  Point point{nullptr, 0};  ///< Null for an event that was never recorded.
  std::uint64_t watch = 0;
};

Completion::Completion(const Stream& stream) : state_(std::make_unique<State>()) {
  require_host_thread("await");
  require_no_capture("await");
  state_->moment = moment_of(Internals::state(stream));
  state_->point = Internals::state(stream).frontier();
}

Completion::Completion(const Event& event) : state_(std::make_unique<State>()) {
  require_host_thread("await");
  require_no_capture("await");
  std::tie(state_->point, state_->moment) = EventState::of(event).place("await");
}

Completion::~Completion() { cancel(); }

bool Completion::ready() const { return state_->point.timeline == nullptr || state_->point.poll(); }

void Completion::notify(std::function<void()> wake) {
  cancel();
  if (state_->point.timeline == nullptr) return wake();
  state_->watch = watch(state_->point, std::move(wake));
}

void Completion::cancel() noexcept {
  if (state_->watch != 0) unwatch(state_->point, std::exchange(state_->watch, 0));
}

void Completion::finish() const {
  if (state_->point.timeline != nullptr) host_wait("await", state_->point, state_->moment);
}

}  // namespace devhal::detail
