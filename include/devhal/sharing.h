#pragma once

#include <string>
#include <string_view>

#include "devhal/export.h"
#include "devhal/tensor.h"

namespace devhal {

/// Waits for the queued uses of a shared tensor, and returns a handle: bytes, not text, to pass to
/// any process of this user. Throws ValueError if the tensor is not shared.
///
/// The handle keeps the memory alive until it is received or expires. Time in which the sender is
/// stopped, or the machine sleeps, does not count towards `DEVHAL_HANDLE_LIFETIME`.
[[nodiscard]] DEVHAL_API std::string send_tensor(const Tensor& tensor);

/// A tensor over the memory that was sent. A handle is good for one call. Throws ValueError for a
/// handle that is damaged, made up, used, expired or another user's.
DEVHAL_API Tensor receive_tensor(std::string_view handle);

}  // namespace devhal
