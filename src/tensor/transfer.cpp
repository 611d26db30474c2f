// Copies between tensors, between devices, and to the host.

#include "base/text.h"
#include "runtime/registry.h"
#include "runtime/selection.h"
#include "stream/work.h"
#include "tensor/internals.h"
#include "tensor/promotion.h"

namespace devhal {

using namespace detail;

namespace {

/// Whether one driver's queues can copy between the two.
bool within_reach(Device to, Device from) {
  return to.is_host() || from.is_host() || to.type() == from.type();
}

/// An accelerator's stream if there is one; else, and between two of a kind, the destination's.
StreamState& copying_stream(DeviceState& to, DeviceState& from) {
  return selected_state(to.device().is_host() && !from.device().is_host() ? from : to);
}

/// One call may pass its own temporary between the streams of several devices, which is no race.
Tensor trusted(Tensor temporary) {
  if (temporary.size() != 0) notify(&Observer::made_temporary, writing(temporary));
  return temporary;
}

/// A new tensor on another device.
Tensor transferred(const char* op, const Tensor& source, DeviceState& device) {
  if (!within_reach(device.device(), source.device())) {
    return transferred(op, trusted(transferred(op, source, open_device(Device()))), device);
  }
  StreamState& stream = copying_stream(device, TensorInternals::device(source));
  Tensor copy = TensorInternals::make(op, source.shape(), source.dtype(), device, stream);
  if (copy.size() != 0) submit_copy(stream, op, writing(copy), reading(source));
  return copy;
}

/// NumPy's rule for assignment: broadcasting, and leading axes of extent 1 may be dropped.
void require_assignable(const Shape& target, const Shape& source) {
  Extents kept = source;
  while (kept.size() > target.size() && kept[0] == 1) kept = kept.subspan(1);
  if (broadcast(target, kept) != target) {
    throw ValueError(concat("copy_: the shape ", format_shape(source), " does not broadcast to ",
                            format_shape(target)));
  }
}

}  // namespace

Tensor Tensor::to(Device device) const {
  return device == this->device() ? *this : transferred("to", *this, open_device(device));
}

void Tensor::copy_(const Tensor& source) const {
  require_writable("copy_", *this);
  require_cast("copy_", dtype_, source.dtype_);
  require_assignable(shape_, source.shape_);
  if (size_ == 0) return;
  const bool verbatim = dtype_ == source.dtype_ && size_ == source.size_;
  const bool same_block = writing(*this).block == reading(source).block;
  if (verbatim && same_block && writing(*this).range.begin == reading(source).range.begin) return;

  if (verbatim && !same_block && within_reach(device(), source.device())) {
    submit_copy(copying_stream(*device_, *source.device_), "copy_", writing(*this),
                reading(source));
  } else if (&device_->compute() == &source.device_->compute()) {
    assign("copy_", selected_state(*device_), *this, source);
  } else {
    copy_(trusted(transferred("copy_", source, *device_)));
  }
}

void Tensor::copy_(Scalar value) const {
  require_writable("copy_", *this);
  assign("copy_", selected_state(*device_), *this, value);
}

void Tensor::copy_to_host(void* destination) const {
  if (size_ == 0) return;
  if (destination == nullptr) throw ValueError("copy_to_host: the destination is null");
  read_to_host(selected_state(*device_), "reading a tensor", reading(*this), destination);
}

}  // namespace devhal
