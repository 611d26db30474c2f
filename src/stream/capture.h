#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <utility>

#include "stream/issuer.h"

// How work reaches a graph that is being captured, in place of its stream.

namespace devhal::detail {

class StreamState;

/// A payload that a graph keeps.
class Step {
 public:
  virtual ~Step() = default;

  /// Gives the work to the driver as a part of the work at `seq`, and so with no marker.
  virtual void give(Issuer& issuer, std::uint64_t seq) const = 0;
  /// Lets a graph move the memory of the step's uses.
  virtual void visit_addresses(const std::function<void(Address&)>& visit) = 0;
  /// Whether `give` only queues work on the driver, and never blocks. See `Queue::launch_batch`.
  virtual bool batches(const Backend& backend) const = 0;
  virtual Layouts layouts() const noexcept = 0;
};

/// Only a payload that has `give` can be captured. It may have the other functions of a `Step`.
template <class Payload>
concept Capturable = requires(const Payload& payload, Issuer& issuer) { payload.give(issuer, 0); };

template <class Payload>
class StepOf final : public Step {
 public:
  explicit StepOf(Payload payload) : payload_(std::move(payload)) {}

  void give(Issuer& issuer, std::uint64_t seq) const override { payload_.give(issuer, seq); }
  void visit_addresses(const std::function<void(Address&)>& visit) override {
    if constexpr (requires { payload_.visit_addresses(visit); }) payload_.visit_addresses(visit);
  }
  bool batches(const Backend& backend) const override {
    if constexpr (requires { payload_.batches(backend); }) return payload_.batches(backend);
    return Payload::kKind == WorkKind::op;
  }
  Layouts layouts() const noexcept override { return layouts_in(payload_); }

 private:
  Payload payload_;
};

/// A capture that is under way. Only the thread or task that began it calls.
class Capture {
 public:
  /// Throws, and records nothing, if the graph cannot hold the work.
  virtual void add(StreamState& stream, const char* name, WorkKind kind, Uses uses,
                   std::unique_ptr<Step> step) = 0;
  /// Makes every replay run after work from outside the capture.
  virtual void add_wait(Point point, const Moment& moment) = 0;
  /// The two sides of the allocation of a block that only queued work will fill.
  virtual void allocating(std::size_t bytes) = 0;
  virtual void allocated(Allocation& block) = 0;

 protected:
  ~Capture() = default;
};

inline constinit std::atomic<int> open_captures{0};
/// False in a program that is not capturing, which then pays for nothing else here.
inline bool any_capture() { return open_captures.load(std::memory_order_relaxed) != 0; }

/// The capture of the calling thread or task, or null.
std::shared_ptr<Capture> own_capture();
/// Gives the calling thread or task a capture. Throws DeviceError if it has one.
void open_capture(std::shared_ptr<Capture> capture);
/// Any thread may close a capture. On return its own thread has left it. False if it was not open,
/// as none is in a forked child.
bool close_capture(const Capture& capture) noexcept;

[[noreturn]] void refuse_in_capture(const char* action);
/// For calls that wait for work, or reach its memory.
inline void require_no_capture(const char* action) {
  if (any_capture() && own_capture()) [[unlikely]]
    refuse_in_capture(action);
}

/// Someone has been given a block's address, so no graph may move it.
inline void note_address_taken(Allocation& block) {
  if (any_capture()) [[unlikely]]
    block.address_taken.store(true, std::memory_order_relaxed);
}

/// Returns whether the command has gone to a capture. One that waits on the host is refused.
template <class Payload>
[[gnu::noinline]] bool try_capture(StreamState& stream, Command<Payload>& command) {
  const std::shared_ptr<Capture> capture = own_capture();
  if (!capture) return false;
  if constexpr (Capturable<Payload>) {
    using Kept = typename KeptType<Payload>::Type;
    capture->add(stream, command.name, Payload::kKind, command.uses,
                 std::make_unique<StepOf<Kept>>(std::move(command.payload)));
    return true;
  }
  if (command.actor != Actor::runtime) refuse_in_capture(command.name);
  return false;
}

}  // namespace devhal::detail
