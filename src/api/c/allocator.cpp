// Plain pointers in stream order.

#include "api/c/boundary.h"

using namespace devhal::detail::c;

devhal_status devhal_allocate(std::size_t bytes, const devhal_stream* stream, void** pointer) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, pointer);
    *pointer = devhal::allocate(bytes, stream->value);
  });
}

devhal_status devhal_deallocate(void* pointer, const devhal_stream* stream) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream);
    devhal::deallocate(pointer, stream->value);
  });
}

devhal_status devhal_record_stream(void* pointer, const devhal_stream* stream) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream);
    devhal::record_stream(pointer, stream->value);
  });
}
