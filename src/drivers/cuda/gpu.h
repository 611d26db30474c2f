#pragma once

#include <memory>
#include <shared_mutex>

#include "drivers/cuda/blas.h"
#include "drivers/cuda/events.h"
#include "drivers/cuda/launcher.h"
#include "drivers/cuda/staging.h"

namespace devhal::detail::cuda {

/// What one stream needs beyond its handle. Freeing memory makes CUDA wait for the whole device,
/// so it passes from a stream that has ended to the next.
struct Equipment {
  Launcher launcher;
  Staging staging;
  Scratch blas_workspace;
};

/// All that is kept for one open device.
struct Gpu {
  /// The one for this id, which it makes if there is none.
  static std::shared_ptr<Gpu> open(int id);

  explicit Gpu(int id) : context(id) {}
  std::unique_ptr<Equipment> take_equipment();
  /// Lets each of the two reach the other's memory.
  void share_memory_with(Gpu& peer);

  Context context;
  DeviceMemory memory{context};
  PinnedMemory pinned{context};
  Events events{context};
  Modules modules{context};
  Blas blas{context};
  Spares<std::unique_ptr<Equipment>> equipment;
  /// A drain and a capture of ours would make each other fail.
  std::shared_mutex draining;
};

}  // namespace devhal::detail::cuda
