// Tensors that several processes use.

#include "api/c/boundary.h"
#include "base/text.h"

using namespace devhal;
using namespace devhal::detail;
using namespace devhal::detail::c;

devhal_status devhal_tensor_share_memory(const devhal_stream* stream, const devhal_tensor* tensor,
                                         devhal_tensor** shared) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, tensor, shared);
    const Device source = tensor->value.device();
    const StreamGuard guard = select(stream, source.is_host() ? DeviceType::cpu_shared : source);
    *shared = new devhal_tensor{tensor->value.share_memory()};
  });
}

devhal_status devhal_tensor_is_shared(const devhal_tensor* tensor, bool* is_shared) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(tensor, is_shared);
    *is_shared = tensor->value.is_shared();
  });
}

devhal_status devhal_tensor_send(const devhal_tensor* tensor, void* message, std::size_t capacity,
                                 std::size_t* size) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(tensor, message, size);
    // This is checked first, because a handle that has been made holds the tensor's memory.
    if (capacity < DEVHAL_MESSAGE_CAPACITY) {
      throw ValueError(concat("the capacity is ", capacity, " bytes, but must be at least ",
                              DEVHAL_MESSAGE_CAPACITY, " (DEVHAL_MESSAGE_CAPACITY)"));
    }
    *size = send_tensor(tensor->value).copy(static_cast<char*>(message), capacity);
  });
}

devhal_status devhal_tensor_receive(const void* message, std::size_t size, devhal_tensor** tensor) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(message, tensor);
    *tensor = new devhal_tensor{receive_tensor({static_cast<const char*>(message), size})};
  });
}
