#pragma once

#include <cstdint>
#include <optional>

#include "core/memory_source.h"
#include "devhal/buffer.h"
#include "stream/device_state.h"

// Blocks that several processes use.

namespace devhal::detail {

/// Names a shared block to any process of this user.
struct BlockName {
  /// A random name for the owner, not its process id. It is MXNet's `shared_pid`.
  std::int32_t ledger = -1;
  std::int32_t id = -1;
  /// Which handle to the block this is. Without one, it stands for any that is in flight.
  std::optional<std::uint64_t> receipt = {};
  ByteRange sent = {0, SIZE_MAX};  ///< The bytes whose writes the sender waited for.
};

/// Where the pools of `cpu_shared` get their memory.
MemorySource& shared_host_memory();

/// A block on `cpu_shared`, or on an accelerator. Throws ValueError if its driver cannot share.
BlockRef allocate_shared(DeviceState& device, std::size_t bytes, Timeline* stream,
                         Readiness readiness);

BlockName block_name_of(const Allocation& block);
/// Puts a handle in flight, which keeps the block alive for one `receive_shared`.
BlockName send_shared(Allocation& block, bool with_receipt = false);
/// Throws ValueError unless such a handle is in flight, for a block of `bytes` on that kind of
/// device. After any error, a handle that was valid still is. `raw_stream` is as in Allocation.
BlockRef receive_shared(const BlockName& block_name, std::size_t bytes, DeviceState& device,
                        Timeline* raw_stream = nullptr);

/// Returns to their pools the blocks that other processes have finished with.
void collect_shared();

}  // namespace devhal::detail
