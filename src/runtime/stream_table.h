#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_set>
#include <vector>

#include "devhal/stream.h"
#include "stream/stream_state.h"

namespace devhal::detail {

/// What the copies of a public Stream share. Its end closes the stream.
struct StreamHandle {
  StreamHandle(StreamState& opened, std::uint64_t number, StreamOptions chosen)
      : state(opened), id(number), options(std::move(chosen)) {}
  ~StreamHandle();
  StreamHandle(const StreamHandle&) = delete;
  StreamHandle& operator=(const StreamHandle&) = delete;

  static const StreamHandle& of(const Stream& stream) { return *stream.handle_; }
  static Stream wrap(std::shared_ptr<StreamHandle> handle) { return Stream(std::move(handle)); }

  StreamState& state;
  const std::uint64_t id;
  const StreamOptions options;
};

/// The streams of one device. Any thread may call.
class StreamTable {
 public:
  explicit StreamTable(DeviceState& device) : device_(device) {}

  void open_default_stream();
  const Stream& default_stream() const { return *default_stream_; }
  /// Made at the first call.
  Stream communication_stream();
  Stream create_stream(StreamOptions options);
  /// The stream that is over this handle already, or else a new one.
  Stream borrow_stream(std::uintptr_t native_handle);
  /// Keeps a borrowed stream open while it has a deferred point, so that its next use finds it.
  void keep_while_deferred(const Stream& stream) noexcept;
  Stream find_stream(std::uint64_t id);
  void forget_stream(const StreamHandle& handle) noexcept;
  /// The streams that are open or still draining.
  std::vector<StreamState*> all();

  // For a fork, which takes this lock after those of the streams.
  std::mutex& mutex() { return mutex_; }
  const std::unordered_set<StreamState*>& all_while_locked() const { return active_; }

 private:
  Stream open_stream(std::unique_ptr<Queue> queue, StreamOptions options, bool borrowed);
  StreamState* take_spare();
  /// Takes back a stream that is closed and drained.
  void recycle(StreamState& stream) noexcept;

  DeviceState& device_;
  std::optional<Stream> default_stream_;
  std::mutex borrowing_;  ///< Lets only one thread wrap a native handle. It comes before `mutex_`.
  std::mutex mutex_;
  std::optional<Stream> communication_stream_;
  std::uint64_t next_id_ = 0;
  std::map<std::uint64_t, std::weak_ptr<StreamHandle>> handles_;
  std::map<std::uint64_t, std::weak_ptr<StreamHandle>> by_identity_;  ///< See `Queue::identity`.
  std::vector<Stream> deferred_;
  std::unordered_set<StreamState*> active_;
  std::deque<StreamState*> spare_;
};

/// A device with its streams. Every `DeviceState` is one.
class OpenDevice final : public DeviceState {
 public:
  OpenDevice(Device device, std::unique_ptr<Backend> backend, const PoolSettings& settings)
      : DeviceState(device, std::move(backend), settings) {
    streams.open_default_stream();
  }
  OpenDevice(Device device, DeviceState& compute, DeviceState* pinner, MemorySource& memory,
             const PoolSettings& settings)
      : DeviceState(device, compute, pinner, memory, settings) {}

  Owner* pool_owner = nullptr;  ///< That of the blocks which come straight from its pool.
  StreamTable streams{*this};

 private:
  std::string describe_work_in_flight() override;
};

inline StreamTable& streams_of(DeviceState& device) {
  return static_cast<OpenDevice&>(device).streams;
}

}  // namespace devhal::detail
