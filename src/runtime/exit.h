#pragma once

namespace devhal::detail {

/// Makes a normal exit drain the queues. Call it after opening a device: handlers run in reverse,
/// so ours then runs before those of the libraries that the driver loaded.
void register_exit_handler();

}  // namespace devhal::detail
