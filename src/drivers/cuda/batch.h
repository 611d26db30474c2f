#pragma once

#include <functional>
#include <map>

#include "core/driver.h"
#include "drivers/cuda/gpu.h"

namespace devhal::detail::cuda {

/// Launches and copies as CUDA graphs. They use the scratch memory of a stream's equipment, so
/// there is one graph for each equipment that has run them twice. It is used by one thread at a
/// time.
class CudaBatch final : public Batch {
 public:
  explicit CudaBatch(Gpu& gpu) : gpu_(gpu) {}
  ~CudaBatch() override;

  /// The graph of what `give(stream)` queues, or null if the caller is to queue that itself.
  cu::GraphExec graph_for(const Equipment& equipment, const std::function<void(cu::Stream)>& give);

 private:
  struct Entry {
    int calls = 0;
    cu::GraphExec graph = nullptr;
  };

  cu::GraphExec capture(const std::function<void(cu::Stream)>& give) const;

  Gpu& gpu_;
  std::map<const Equipment*, Entry> entries_;
};

}  // namespace devhal::detail::cuda
