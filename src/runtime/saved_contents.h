#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "base/scratch_file.h"
#include "devhal/buffer.h"
#include "pool/sleep.h"
#include "stream/device_state.h"

namespace devhal::detail {

/// The contents of a sleeping sub-pool: an accelerator's in the pool of cpu(0), and the host's in a
/// file under the user's cache, since /tmp may be memory. No work uses the bytes during a call.
class SavedContents {
 public:
  /// Throws DeviceError, or OutOfMemoryError.
  SavedContents(DeviceState& device, const std::vector<Content>& contents);

  /// `contents` are those of the saved ones that are still live. Throws DeviceError.
  void restore(const std::vector<Content>& contents) const;
  /// Gives its host memory to the system, where the destructor would leave it in the pool.
  void release();

 private:
  DeviceState& device_;
  /// By the block, and the first byte in that.
  std::map<std::pair<const Allocation*, std::size_t>, std::size_t> offsets_;
  std::optional<ScratchFile> file_;
  BlockRef memory_;
  std::vector<std::byte> few_;  ///< The host's, if they are not worth a file descriptor.
};

}  // namespace devhal::detail
