#include "drivers/ascend/events.h"

#include <optional>
#include <utility>

#include "drivers/ascend/startup.h"

namespace devhal::detail::ascend {
namespace {

using SharedEvent = std::shared_ptr<acl::OpaqueEvent>;

/// Needs the context to be current.
SharedEvent record_event(const Context& context, acl::Stream stream, acl::EventKind kind) {
  acl::Event made = nullptr;
  acl::api().aclrtCreateEventExWithFlag(&made, kind);
  SharedEvent event(made, [&context](acl::Event handle) {
    clean_up(context, [&](const acl::Api& api) { api.aclrtDestroyEvent(handle); });
  });
  acl::api().aclrtRecordEvent(made, stream);
  return event;
}

bool reached(const SharedEvent& event) {
  auto status = acl::EventStatus::complete;
  if (event) acl::api().aclrtQueryEventStatus(event.get(), &status);
  return status == acl::EventStatus::complete;
}

}  // namespace

class Events::Recorded final : public Marker {
 public:
  explicit Recorded(Events& owner) : owner_(owner) {}
  ~Recorded() override {
    if (spoiled_by_fork()) return;  // The mutex may be held by a thread that is gone.
    const std::lock_guard lock(owner_.mutex_);
    leave_slot();
  }

  bool poll() override {
    const Current acl(owner_.context_);
    const std::lock_guard lock(owner_.mutex_);
    return settle();
  }

  /// aclrtEventElapsedTime is only for events of one stream, but timestamps count from the chip's
  /// start.
  double elapsed_until(Marker& end) override {
    const Current acl(owner_.context_);
    std::uint64_t from = 0, to = 0;
    acl->aclrtEventGetTimestamp(stamp.get(), &from);
    acl->aclrtEventGetTimestamp(static_cast<Recorded&>(end).stamp.get(), &to);
    constexpr double kMicrosecondsPerMillisecond = 1000;
    return static_cast<double>(static_cast<std::int64_t>(to - from)) / kMicrosecondsPerMillisecond;
  }

  /// Whether it is complete, in which case it keeps only its time. Needs the owner's mutex.
  bool settle() {
    if (progress != nullptr && reached(progress) && reached(stamp)) {
      progress = nullptr;
      leave_slot();
    }
    return progress == nullptr;
  }

  SharedEvent progress;  ///< Null once it is known to be complete.
  SharedEvent stamp;     ///< An event of its own, because it outlasts the slot.
  std::optional<std::list<Recorded*>::iterator> slot;

 private:
  void leave_slot() noexcept {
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
  if (timed) marker->stamp = record_event(context_, stream, acl::EventKind::timed);
  std::unique_lock lock(mutex_);
  const bool waitable = has_free_slot();
  lock.unlock();  // Recording blocks while the stream's queue is full.
  marker->progress = record_event(context_, stream,
                                  waitable ? acl::EventKind::waitable : acl::EventKind::progress);
  lock.lock();
  if (waitable) marker->slot = holders_.insert(holders_.end(), marker.get());
  return marker;
}

void Events::wait(acl::Stream stream, Marker& marker) {
  {
    const Current acl(context_);
    std::unique_lock lock(mutex_);
    const auto& recorded = static_cast<Recorded&>(marker);
    const SharedEvent event = recorded.slot ? recorded.progress : nullptr;
    lock.unlock();  // Queueing a wait blocks while the stream's queue is full.
    if (event) return acl->aclrtStreamWaitEvent(stream, event.get());
  }
  block_until_complete(marker);
}

}  // namespace devhal::detail::ascend
