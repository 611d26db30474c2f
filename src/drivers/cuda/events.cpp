#include "drivers/cuda/events.h"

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

}  // namespace devhal::detail::cuda
