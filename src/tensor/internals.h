#pragma once

#include "devhal/ops.h"
#include "runtime/blocks.h"
#include "stream/stream_state.h"
#include "tensor/shapes.h"

namespace devhal::detail {

struct TensorInternals {
  static DeviceState& device(const Tensor& tensor) { return *tensor.device_; }

  /// All of a tensor that is not empty.
  static Use use(const Tensor& tensor, Access access) {
    return make_use(tensor.block_.get(), tensor.offset_, tensor.nbytes(), access);
  }

  /// An uninitialised tensor, for first use on `stream`.
  static Tensor make(const char* op, Shape shape, DType dtype, DeviceState& device,
                     StreamState& stream, Readiness readiness = Readiness::in_order) {
    const std::int64_t size = checked_size(op, shape, dtype);
    Tensor tensor(&device, std::move(shape), size, dtype);
    if (size != 0) tensor.block_ = allocate(device, tensor.nbytes(), stream, readiness);
    return tensor;
  }

  /// A tensor over a block's bytes from `offset` on, which hold the shape.
  static Tensor view(BlockRef block, std::size_t offset, Shape shape, DType dtype) {
    const std::int64_t size = checked_size("view", shape, dtype);
    Tensor tensor(&device_of(*block.get()), std::move(shape), size, dtype);
    tensor.block_ = std::move(block);
    tensor.offset_ = offset;
    return tensor;
  }
  static Allocation* block(const Tensor& tensor) { return tensor.block_.get(); }
  static void make_read_only(Tensor& tensor) { tensor.read_only_ = true; }
};

inline Use reading(const Tensor& tensor) { return TensorInternals::use(tensor, Access::read); }
inline Use writing(const Tensor& tensor) { return TensorInternals::use(tensor, Access::write); }

inline void require_writable(const char* op, const Tensor& tensor) {
  if (tensor.is_read_only()) refuse_read_only(op);
}

/// An uninitialised result of an op on `stream`.
inline Tensor make_result(const char* op, Shape shape, DType dtype, StreamState& stream) {
  return TensorInternals::make(op, std::move(shape), dtype, stream.device(), stream);
}

/// The current stream of the operands' device; one may be null. Throws ValueError if they differ.
StreamState& stream_for(const char* op, const Tensor* a, const Tensor* b = nullptr);

/// Overwrites `target`, casting and broadcasting. Both are within reach of the stream's kernels,
/// and the shapes fit. Throws TypeError if one of the dtypes lacks the cast.
void assign(const char* op, StreamState& stream, const Tensor& target, Operand source);
/// A new tensor with the same values.
Tensor converted(const char* op, StreamState& stream, const Tensor& x, DType dtype);

/// A tensor, converted if it has another dtype.
class AsType {
 public:
  AsType(const char* op, StreamState& stream, const Tensor& x, DType dtype) : original_(x) {
    if (x.dtype() != dtype) copy_ = converted(op, stream, x, dtype);
  }
  const Tensor& operator*() const { return copy_ ? *copy_ : original_; }

 private:
  const Tensor& original_;
  std::optional<Tensor> copy_;
};

}  // namespace devhal::detail
