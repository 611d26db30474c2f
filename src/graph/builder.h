#pragma once

#include <unordered_map>
#include <vector>

#include "graph/replayer.h"

namespace devhal::detail {

struct MemPoolState;

/// Collects a capture's work, and decides which memory the graph keeps and which it plans.
///
/// Tensors that are made in a capture get ordinary blocks, which no work touches. The builder
/// holds a reference to each. Once that is the last one, the block was a temporary: it goes back to
/// the pool, and its steps are later pointed at a place in the graph's own block.
class GraphBuilder final : public Capture {
 public:
  void add(StreamState& stream, const char* name, WorkKind kind, Uses uses,
           std::unique_ptr<Step> step) override;
  void add_wait(Point point, const Moment& moment) override;
  void allocating(std::size_t bytes) override;
  void allocated(Allocation& block) override;

  /// Call it once, after the capture is closed.
  Captured finish();

 private:
  /// Where a block is used: the numbers of the steps, and of the uses in those.
  using Places = std::vector<std::pair<std::size_t, std::size_t>>;

  /// A block that was allocated in the capture, while something else refers to it.
  struct Made {
    BlockRef block;
    std::shared_ptr<MemPoolState> pool;
    Places places = {};
  };
  struct Dropped {
    std::size_t bytes;
    Places places;
  };

  void release_dropped();
  /// Returns the block that it has moved them to.
  BlockRef plan_temporaries();

  Captured captured_;
  std::unordered_map<Allocation*, BlockRef> outside_;
  std::unordered_map<Allocation*, Made> made_;
  std::size_t unswept_bytes_ = 0;
  std::vector<Dropped> dropped_;
  std::shared_ptr<MemPoolState> pool_;  ///< That of some temporary, which gets the block for all.
};

}  // namespace devhal::detail
