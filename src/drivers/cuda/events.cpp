#include "drivers/cuda/events.h"

#include <algorithm>
#include <chrono>
#include <thread>

namespace devhal::detail::cuda {

class Events::Recorded final : public Marker {
 public:
  Recorded(Events& owner, cu::Event event, bool timed)
      : event(event), owner_(owner), timed_(timed) {}
  ~Recorded() override { owner_.spares_[timed_].give(event); }

  bool poll() override {
    const CurrentBesideCapture cuda(owner_.context_);
    return cu::succeeds<cu::Result::not_ready>(cuda->cuEventQuery, event);
  }

  double elapsed_until(Marker& end) override {
    const CurrentBesideCapture cuda(owner_.context_);
    float milliseconds = 0;
    cuda->cuEventElapsedTime(&milliseconds, event, event_of(end));
    return milliseconds;
  }

  cu::Event event;

 private:
  Events& owner_;
  bool timed_;
};

Events::~Events() {
  clean_up(context_, [&](const cu::Api& api) {
    for (Spares<cu::Event>& spares : spares_) {
      while (const auto event = spares.take()) api.cuEventDestroy_v2(*event);
    }
  });
}

std::shared_ptr<Marker> Events::record(cu::Stream stream, bool timed) {
  const Current cuda(context_);
  cu::Event event = spares_[timed].take().value_or(nullptr);
  if (event == nullptr) cuda->cuEventCreate(&event, timed ? 0 : cu::kEventDisableTiming);
  auto marker = std::make_shared<Recorded>(*this, event, timed);
  cuda->cuEventRecord(event, stream);
  return marker;
}

cu::Event Events::event_of(Marker& marker) { return static_cast<Recorded&>(marker).event; }

void block_until_complete(Marker& marker) {
  using namespace std::chrono_literals;
  using Clock = std::chrono::steady_clock;
  for (const Clock::time_point start = Clock::now(); !marker.poll();) {
    // A staging buffer takes less than this to copy. A longer wait is for earlier work.
    const Clock::duration waited = Clock::now() - start;
    if (waited < 500us) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<Clock::duration>(waited / 16, 1ms));
    }
  }
}

}  // namespace devhal::detail::cuda
