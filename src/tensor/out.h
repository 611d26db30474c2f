#pragma once

#include <optional>

#include "tensor/internals.h"

// Results that go into a tensor that the caller gives.

namespace devhal::detail {

bool overlap(const Tensor& a, const Tensor& b);

/// Throws ValueError unless `out` is writable, has this shape and is within the stream's reach.
void require_out(const char* op, const Tensor& out, const Shape& shape, StreamState& stream);

/// Where a kernel writes a result that is meant for `out`. That is `out` itself, unless it has
/// another dtype or the kernel `would_clobber` an operand there; then it is a temporary.
class Destination {
 public:
  /// Throws as `require_out` does, and TypeError if storing `dtype` would change its kind.
  Destination(const char* op, StreamState& stream, const Tensor& out, const Shape& shape,
              DType dtype, bool would_clobber = false)
      : op_(op), stream_(stream), out_(out) {
    require_out(op, out, shape, stream);
    if (would_clobber || dtype != out.dtype()) make_temporary(dtype);
  }

  const Tensor& operator*() const { return temporary_ ? *temporary_ : out_; }
  /// Queues the copy from the temporary, if there is one. Call it after queueing the kernel.
  void finish() const {
    if (temporary_) assign(op_, stream_, out_, *temporary_);
  }

 private:
  void make_temporary(DType dtype);

  const char* op_;
  StreamState& stream_;
  const Tensor& out_;
  std::optional<Tensor> temporary_;
};

}  // namespace devhal::detail
