#pragma once

#include <initializer_list>
#include <optional>

#include "tensor/internals.h"

// Results that go into a tensor that the caller gives.

namespace devhal::detail {

/// Throws ValueError unless `out` is writable, has this shape and is within the stream's reach.
void require_out(const char* op, const Tensor& out, const Shape& shape, StreamState& stream);

/// Where a kernel writes a result that is meant for `out`. That is `out` itself, unless it has
/// another dtype or overlaps one of the tensors in `apart`; then it is a temporary.
class Destination {
 public:
  /// Throws as `require_out` does, and TypeError if storing `dtype` would change its kind.
  Destination(const char* op, StreamState& stream, const Tensor& out, const Shape& shape,
              DType dtype, std::initializer_list<const Tensor*> apart = {});

  const Tensor& operator*() const { return temporary_ ? *temporary_ : out_; }
  /// Queues the copy from the temporary, if there is one. Call it after queueing the kernel.
  void finish() const {
    if (temporary_) assign(op_, stream_, out_, *temporary_);
  }

 private:
  const char* op_;
  StreamState& stream_;
  const Tensor& out_;
  std::optional<Tensor> temporary_;
};

}  // namespace devhal::detail
