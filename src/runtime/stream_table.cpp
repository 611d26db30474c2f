#include "runtime/stream_table.h"

#include <algorithm>

#include "base/text.h"
#include "base/unicode.h"

namespace devhal::detail {

StreamHandle::~StreamHandle() {
  streams_of(state.device()).forget_stream(*this);
  state.close();
}

void StreamTable::open_default_stream() {
  default_stream_ = open_stream(device_.backend().create_queue(0), {}, false);
}

Stream StreamTable::communication_stream() {
  if (const std::lock_guard lock(mutex_); communication_stream_) return *communication_stream_;
  const Stream made = create_stream({.name = "communication"});  // Dropped if another thread wins.
  const std::lock_guard lock(mutex_);
  if (!communication_stream_) communication_stream_ = made;
  return *communication_stream_;
}

Stream StreamTable::create_stream(StreamOptions options) {
  std::unique_ptr<Queue> queue =
      device_.call_driver([&] { return device_.backend().create_queue(options.priority); });
  return open_stream(std::move(queue), std::move(options), false);
}

Stream StreamTable::borrow_stream(std::uintptr_t native_handle) {
  const Unlocked unlocked;
  std::unique_ptr<Queue> queue =
      device_.call_driver([&] { return device_.backend().borrow_queue(native_handle); });
  if (!queue)
    throw ValueError(concat("from_native: ", device_.device().str(), " has no native streams"));
  const std::lock_guard borrowing(borrowing_);
  std::unique_lock lock(mutex_);
  const auto entry = by_identity_.find(queue->identity());
  std::shared_ptr<StreamHandle> known =
      entry == by_identity_.end() ? nullptr : entry->second.lock();
  lock.unlock();
  if (!known) return open_stream(std::move(queue), {}, true);
  known->state.start_handing_over();
  known->state.mark_deferred();
  return StreamHandle::wrap(std::move(known));
}

void StreamTable::keep_while_deferred(const Stream& stream) noexcept {
  // Closing the oldest demands a drain, which completes the points of all the others too.
  constexpr std::size_t kMostKept = 128;
  std::vector<Stream> dropped;  // After the lock, which closing takes.
  try {
    const std::lock_guard lock(mutex_);
    if (std::ranges::find(deferred_, stream) != deferred_.end()) return;
    dropped = deferred_;
    std::erase_if(deferred_,
                  [](const Stream& old) { return latest(StreamHandle::of(old).state).complete(); });
    if (deferred_.size() >= kMostKept) deferred_.erase(deferred_.begin());
    deferred_.push_back(stream);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): closing it demands a drain.
  }
}

/// An old stream's unreported failure must not surface on a new one, so that state waits its turn.
StreamState* StreamTable::take_spare() {
  constexpr std::size_t kMostTried = 4;
  for (std::size_t left = std::min(spare_.size(), kMostTried); left != 0; --left) {
    StreamState* state = spare_.back();
    spare_.pop_back();
    if (!state->carries_failure()) return state;
    spare_.push_front(state);
  }
  return nullptr;
}

Stream StreamTable::open_stream(std::unique_ptr<Queue> queue, StreamOptions options,
                                bool borrowed) {
  StreamState* state = nullptr;
  std::uint64_t id = 0;
  {
    const std::lock_guard lock(mutex_);
    id = next_id_++;
    state = take_spare();
  }
  if (state == nullptr)
    state = new StreamState(device_, [this](StreamState& done) { recycle(done); });
  const std::uint64_t identity = queue->identity();
  const std::string name = options.name.empty() ? "" : concat(" ", quoted(options.name));
  state->open(std::move(queue), concat("stream ", id, name, " of ", device_.device().str()),
              printable(options.name), borrowed);
  auto handle = std::make_shared<StreamHandle>(*state, id, std::move(options));
  const std::lock_guard lock(mutex_);
  active_.insert(state);
  handles_[id] = handle;
  if (identity != 0) by_identity_[identity] = handle;
  return StreamHandle::wrap(std::move(handle));
}

Stream StreamTable::find_stream(std::uint64_t id) {
  const std::lock_guard lock(mutex_);
  const auto entry = handles_.find(id);
  std::shared_ptr<StreamHandle> handle = entry == handles_.end() ? nullptr : entry->second.lock();
  if (!handle) throw ValueError(concat(device_.device().str(), " has no stream with the id ", id));
  return StreamHandle::wrap(std::move(handle));
}

void StreamTable::forget_stream(const StreamHandle& handle) noexcept {
  const std::lock_guard lock(mutex_);
  handles_.erase(handle.id);
  const auto entry = by_identity_.find(handle.state.queue().identity());
  if (entry != by_identity_.end() && entry->second.expired()) by_identity_.erase(entry);
}

void StreamTable::recycle(StreamState& stream) noexcept {
  const std::lock_guard lock(mutex_);
  active_.erase(&stream);
  spare_.push_back(&stream);
}

std::vector<StreamState*> StreamTable::all() {
  const std::lock_guard lock(mutex_);
  return {active_.begin(), active_.end()};
}

std::string OpenDevice::describe_work_in_flight() {
  std::string message;
  for (const StreamState* stream : streams.all()) {
    const std::string ops = stream->ops_in_flight();
    if (!ops.empty()) message += concat("\nin flight on ", stream->label(), ": ", ops);
  }
  return message;
}

}  // namespace devhal::detail
