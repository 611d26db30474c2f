// Buffers, tensors and their views.

#include "api/c/boundary.h"
#include "devhal/detail/dlpack.h"
#include "runtime/native_memory.h"
#include "tensor/internals.h"

using namespace devhal;
using namespace devhal::detail;
using namespace devhal::detail::c;

devhal_status devhal_buffer_create(const devhal_stream* stream, devhal_device_type type,
                                   std::int32_t id, std::size_t bytes, devhal_buffer** buffer) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, buffer);
    const Device device = device_of(type, id);
    const StreamGuard guard = select(stream, device.is_host() ? stream->value.device() : device);
    Buffer value(bytes, device);
    // An accelerator's stream may use host memory, though it never is that memory's current one.
    if (Allocation* block = Internals::block(value).get()) set_raw_stream(*block, stream->value);
    *buffer = new devhal_buffer{std::move(value)};
  });
}

devhal_status devhal_buffer_free(devhal_buffer* buffer) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(buffer);
    delete buffer;
  });
}

devhal_status devhal_buffer_data(const devhal_buffer* buffer, void** data, std::size_t* bytes) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(buffer, data, bytes);
    *data = buffer->value.data();
    *bytes = buffer->value.size();
  });
}

devhal_status devhal_buffer_view(const devhal_buffer* buffer, devhal_tensor** view) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(buffer, view);
    *view = new devhal_tensor{Tensor(buffer->value)};
  });
}

devhal_status devhal_tensor_empty(devhal_device_type type, std::int32_t id, devhal_dtype dtype,
                                  const std::int64_t* shape, std::size_t rank,
                                  devhal_tensor** tensor) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(tensor);
    *tensor = new devhal_tensor{empty(shape_of(shape, rank), to_dtype(dtype), device_of(type, id))};
  });
}

devhal_status devhal_tensor_empty_uncommitted(devhal_device_type type, std::int32_t id,
                                              devhal_dtype dtype, const std::int64_t* shape,
                                              std::size_t rank, devhal_tensor** tensor) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(tensor);
    *tensor = new devhal_tensor{
        empty_uncommitted(shape_of(shape, rank), to_dtype(dtype), device_of(type, id))};
  });
}

devhal_status devhal_tensor_commit(const devhal_tensor* tensor) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(tensor);
    tensor->value.commit();
  });
}

devhal_status devhal_tensor_decommit(const devhal_tensor* tensor) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(tensor);
    tensor->value.decommit();
  });
}

devhal_status devhal_tensor_from_host(devhal_device_type type, std::int32_t id, devhal_dtype dtype,
                                      const std::int64_t* shape, std::size_t rank, const void* data,
                                      devhal_tensor** tensor) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(tensor);
    *tensor = new devhal_tensor{
        Tensor(data, shape_of(shape, rank), to_dtype(dtype), device_of(type, id))};
  });
}

devhal_status devhal_tensor_free(devhal_tensor* tensor) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(tensor);
    delete tensor;
  });
}

devhal_status devhal_tensor_device(const devhal_tensor* tensor, devhal_device_type* type,
                                   std::int32_t* id) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(tensor, type, id);
    give(tensor->value.device(), type, id);
  });
}

devhal_status devhal_tensor_dtype(const devhal_tensor* tensor, devhal_dtype* dtype) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(tensor, dtype);
    *dtype = static_cast<devhal_dtype>(tensor->value.dtype());
  });
}

devhal_status devhal_tensor_shape(const devhal_tensor* tensor, const std::int64_t** shape,
                                  std::size_t* rank) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(tensor, shape, rank);
    *shape = tensor->value.shape().begin();
    *rank = tensor->value.shape().size();
  });
}

devhal_status devhal_tensor_data(const devhal_tensor* tensor, void** data, std::size_t* bytes) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(tensor, data, bytes);
    *data = is_opaque(TensorInternals::device(tensor->value)) ? nullptr : tensor->value.data();
    *bytes = tensor->value.nbytes();
  });
}

devhal_status devhal_tensor_native_memory(const devhal_tensor* tensor, std::uintptr_t* handle,
                                          std::size_t* offset) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(tensor, handle, offset);
    const NativeMemory memory = tensor->value.native_memory();
    *handle = memory.handle;
    *offset = memory.offset;
  });
}

devhal_status devhal_tensor_reshape(const devhal_tensor* tensor, const std::int64_t* shape,
                                    std::size_t rank, devhal_tensor** view) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(tensor, view);
    *view = new devhal_tensor{tensor->value.reshape(shape_of(shape, rank))};
  });
}

devhal_status devhal_tensor_slice(const devhal_tensor* tensor, std::int64_t begin, std::int64_t end,
                                  devhal_tensor** view) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(tensor, view);
    *view = new devhal_tensor{tensor->value.slice(begin, end)};
  });
}

devhal_status devhal_tensor_view(const devhal_tensor* tensor, devhal_dtype dtype,
                                 devhal_tensor** view) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(tensor, view);
    *view = new devhal_tensor{tensor->value.view(to_dtype(dtype))};
  });
}

devhal_status devhal_tensor_to_dlpack(const devhal_tensor* tensor, std::intptr_t consumer,
                                      DLManagedTensorVersioned** managed) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(tensor, managed);
    *managed = to_dlpack(tensor->value, consumer);
  });
}

devhal_status devhal_tensor_from_dlpack(const devhal_stream* stream,
                                        DLManagedTensorVersioned* managed, devhal_tensor** tensor) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, managed, tensor);
    const Device device = dlpack::describe(*reinterpret_cast<dlpack::Versioned*>(managed)).device;
    const StreamGuard guard = select(stream, device);
    *tensor = new devhal_tensor{from_dlpack(managed)};
  });
}
