#include "drivers/ascend/events.h"

#include <optional>
#include <utility>

namespace devhal::detail::ascend {
namespace {

bool reached(acl::Event event) {
  auto status = acl::EventStatus::complete;
  if (event != nullptr) acl::api().aclrtQueryEventStatus(event, &status);
  return status == acl::EventStatus::complete;
}

void destroy(acl::Event& event) noexcept {
  if (event != nullptr) acl::api().aclrtDestroyEvent.attempt(std::exchange(event, nullptr));
}

}  // namespace

class Events::Recorded final : public Marker {
 public:
  explicit Recorded(Events& owner) : owner_(owner) {}
  ~Recorded() override {
    clean_up(owner_.context_, [&](const acl::Api&) {
      const std::lock_guard lock(owner_.mutex_);
      release();
      destroy(stamp);
    });
  }

  bool poll() override {
    const Current acl(owner_.context_);
    const std::lock_guard lock(owner_.mutex_);
    return settle();
  }

  double elapsed_until(Marker& end) override {
    const Current acl(owner_.context_);
    const acl::Event other = static_cast<Recorded&>(end).stamp;
    float milliseconds = 0;
    if (succeeds<acl::Result::timestamp_reversal>(acl->aclrtEventElapsedTime, &milliseconds, stamp,
                                                  other)) {
      return milliseconds;
    }
    acl->aclrtEventElapsedTime(&milliseconds, other, stamp);
    return -milliseconds;
  }

  /// Whether it is complete, in which case it keeps only its time. Needs the owner's mutex.
  bool settle() {
    if (progress != nullptr && reached(progress) && reached(stamp)) release();
    return progress == nullptr;
  }

  acl::Event progress = nullptr;  ///< Null once it is known to be complete.
  acl::Event stamp = nullptr;     ///< An event of its own, because it outlasts the slot.
  std::optional<std::list<Recorded*>::iterator> slot;

 private:
  void release() noexcept {
    destroy(progress);
    if (slot) owner_.holders_.erase(*std::exchange(slot, std::nullopt));
  }

  Events& owner_;
};

Events::Events(const Context& context)
    : context_(context),
      most_slots_(context.first_generation() || context.chip().starts_with("Ascend310") ? 512
                                                                                        : 32768) {}

bool Events::has_free_slot() {
  // Nobody may ever ask about the markers of a stream that has gone quiet, so each gets a turn.
  if (holders_.size() >= most_slots_ && !holders_.front()->settle()) {
    holders_.splice(holders_.end(), holders_, holders_.begin());
  }
  return holders_.size() < most_slots_;
}

std::shared_ptr<Marker> Events::record(acl::Stream stream, bool timed) {
  const Current acl(context_);
  const auto marker = std::make_shared<Recorded>(*this);
  if (timed) {
    acl->aclrtCreateEventExWithFlag(&marker->stamp, acl::EventKind::timed);
    acl->aclrtRecordEvent(marker->stamp, stream);
  }
  std::unique_lock lock(mutex_);
  const bool waitable = has_free_slot();
  lock.unlock();  // Recording blocks while the stream's queue is full.
  acl->aclrtCreateEventExWithFlag(&marker->progress,
                                  waitable ? acl::EventKind::waitable : acl::EventKind::progress);
  acl->aclrtRecordEvent(marker->progress, stream);
  lock.lock();
  if (waitable) marker->slot = holders_.insert(holders_.end(), marker.get());
  return marker;
}

void Events::wait(acl::Stream stream, Marker& marker) {
  {
    const Current acl(context_);
    const std::lock_guard lock(mutex_);
    const auto& recorded = static_cast<Recorded&>(marker);
    if (recorded.slot) return acl->aclrtStreamWaitEvent(stream, recorded.progress);
  }
  poll_until([&] { return marker.poll(); });
}

}  // namespace devhal::detail::ascend
