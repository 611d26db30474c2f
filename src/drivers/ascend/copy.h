#pragma once

#include "drivers/ascend/chip.h"

namespace devhal::detail::ascend {

/// Whether ACL can queue a copy: both ends are aligned, and neither is pageable or out of reach.
bool can_queue_copy(Chip& chip, CopyEnd to, CopyEnd from);
void queue_copy(Chip& chip, acl::Stream stream, CopyEnd to, CopyEnd from, std::size_t bytes);

/// Copies between any two ends at once, waiting for no stream.
void copy_now(Chip& chip, CopyEnd to, CopyEnd from, std::size_t bytes);

}  // namespace devhal::detail::ascend
