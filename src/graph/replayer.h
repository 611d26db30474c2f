#pragma once

#include <atomic>
#include <memory>
#include <utility>
#include <vector>

#include "devhal/buffer.h"
#include "stream/capture.h"

namespace devhal::detail {

struct RecordedStep {
  const char* name;
  WorkKind kind;
  std::unique_ptr<Step> work;
  std::vector<Use> uses;
  std::vector<Use> fresh = {};  ///< The bytes of the temporaries that begin here.
};

/// The references that keep a graph's blocks. A queued replay has none, as an op has none: the
/// histories protect its memory, and the pool counts that as pending once the graph is dropped.
using GraphMemory = std::shared_ptr<const std::vector<BlockRef>>;

/// All that a capture has found.
struct Captured {
  DeviceState* device = nullptr;  ///< Null if there are no steps.
  std::vector<RecordedStep> steps;
  GraphMemory memory;
  /// The temporaries. Every replay writes it, and so runs after the last; it is never empty.
  Allocation* block = nullptr;
  std::size_t block_bytes = 0;
  std::vector<std::pair<Point, Moment>> waits;
  std::vector<Use> uncomputed;  ///< Bytes that have `never_replayed` for poison.
};

/// The poison in a capture's results.
const FailurePtr& never_replayed();

/// A graph's work, ready to replay: its steps one after another, whichever streams they were on.
class Replayer : public std::enable_shared_from_this<Replayer> {
 public:
  /// The caller has taken the `memory`.
  explicit Replayer(Captured captured);
  ~Replayer();
  Replayer(const Replayer&) = delete;
  Replayer& operator=(const Replayer&) = delete;

  DeviceState* device() const { return captured_.device; }
  std::size_t nbytes() const { return captured_.block_bytes; }

  /// Any thread may call. The stream is of the graph's device.
  void replay(StreamState& stream, const GraphMemory& memory);

 private:
  struct Replay;

  /// Neighbouring steps. A driver may take those that all batch in one call.
  struct Run {
    std::span<const RecordedStep> steps;
    bool batches;
    std::unique_ptr<Batch> batch = {};
  };

  // Replays are issued one after another, so these need no lock.
  void give(Issuer& issuer, std::uint64_t seq);
  bool give_batch(Issuer& issuer, std::uint64_t seq, Run& run);
  bool meets_poison() const;

  Captured captured_;
  std::vector<Use> uses_;         ///< The block, and the bytes outside it, each once.
  std::vector<Use> host_writes_;  ///< Those of them that a fault of the device would spoil.
  std::vector<Run> runs_;
  bool has_partial_uses_ = false;
  bool cured_ = false;
  std::atomic<bool> one_call_{false};  ///< The last replay was one call to the driver.
};

}  // namespace devhal::detail
