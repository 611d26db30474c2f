#pragma once

#include <cstdint>
#include <vector>

#include "core/kernel.h"
#include "drivers/cpu/compute_pool.h"

namespace devhal::detail::cpu {

/// A user's kernel, compiled for this processor.
class CpuProgram final : public Program {
 public:
  explicit CpuProgram(const KernelSource& source);
  static const CpuProgram& of(const KernelLaunch& launch) {
    return static_cast<const CpuProgram&>(*launch.program);
  }

  /// Whether it is sure to take only microseconds.
  bool is_quick(const KernelLaunch& launch) const;
  /// Throws what the kernel does, once every thread has left it.
  void run(const KernelLaunch& launch, ComputePool& pool, int priority) const;

 private:
  using Report = void (*)(const char* array, std::int64_t index, std::int64_t size);
  using Entry = void (*)(const KernelArgument*, std::int64_t begin, std::int64_t end, Report,
                         const ByteRange* gaps, std::size_t gap_count);

  /// How many items or groups a thread takes at a time. It does not depend on the threads.
  std::int64_t chunk_size(const KernelLaunch& launch) const;

  Entry entry_;
  bool has_lane_loops_;  ///< Those of `for_lanes` and the reductions.
  bool unpredictable_;   ///< Its arguments do not tell how long it takes.
  bool checked_;
  std::vector<std::size_t> integers_;  ///< The parameters that may bound a loop.
};

}  // namespace devhal::detail::cpu
