// Making tensors and views of them.

#include "devhal/tensor.h"

#include <algorithm>

#include "base/text.h"
#include "pool/presence.h"
#include "runtime/growth.h"
#include "runtime/native_memory.h"
#include "runtime/registry.h"
#include "runtime/selection.h"
#include "stream/capture.h"
#include "tensor/internals.h"

namespace devhal {

using namespace detail;

namespace {

Tensor make_on(const char* op, Shape shape, DType dtype, Device device, Readiness readiness) {
  DeviceState& state = open_device(device);
  return TensorInternals::make(op, std::move(shape), dtype, state, selected_state(state),
                               readiness);
}

std::int64_t leading_extent(const Shape& shape) {
  if (shape.empty()) throw IndexError("a tensor of shape () has no axis to index");
  return shape[0];
}

}  // namespace

Tensor::Tensor(const void* data, Shape shape, DType dtype, Device device)
    : Tensor(make_on("Tensor", std::move(shape), dtype, device, Readiness::now)) {
  if (size_ == 0) return;
  if (data == nullptr) throw ValueError("Tensor: the data is null, but the shape is not empty");
  const Filling filling("Tensor", writing(*this));
  device_->upload(block_.get()->address, data, nbytes());
}

Tensor::Tensor(const Buffer& buffer)
    : block_(Internals::block(buffer)),
      device_(&open_device(buffer.device())),
      size_(static_cast<std::int64_t>(buffer.size())),
      dtype_(DType::uint8),
      shape_{size_} {}

Device Tensor::device() const { return device_->device(); }

void* Tensor::data() const {
  if (size_ == 0) return nullptr;
  require_address("data", reading(*this));
  note_address_taken(*block_.get());
  if (void* address = pointer_to(*block_.get(), offset_)) return address;
  throw ValueError(concat("memory on ", device().str(),
                          " has no address; its native_memory is a handle and an offset"));
}

NativeMemory Tensor::native_memory() const {
  if (size_ == 0) return {};
  require_address("native_memory", reading(*this));
  note_address_taken(*block_.get());
  return native_memory_of(*block_.get(), offset_);
}

Tensor::operator Region() const {
  return {block_, device(), offset_, nbytes(), dtype_, read_only_, shape_};
}

Shape Tensor::fitted(Shape shape, std::size_t size) {
  if (static_cast<std::size_t>(checked_size("Tensor", shape, DType::uint8)) != size) {
    throw ValueError(
        concat("Tensor: ", size, " values do not fill the shape ", format_shape(shape)));
  }
  return shape;
}

void Tensor::require_dtype(DType dtype) const {
  if (dtype != dtype_) {
    throw TypeError(concat("the tensor holds ", name(dtype_), ", not ", name(dtype)));
  }
}

Tensor Tensor::reshape(Shape shape) const {
  Tensor view = *this;
  view.shape_ = shape;
  std::int64_t* const unknown = std::find(view.shape_.begin(), view.shape_.end(), -1);
  const bool infer = unknown != view.shape_.end();
  if (infer) *unknown = 1;
  const bool valid = std::ranges::all_of(view.shape_, [](std::int64_t n) { return n >= 0; });
  const std::int64_t known = valid ? checked_size("reshape", view.shape_, dtype_) : 0;
  if (!valid || (infer ? known == 0 || size_ % known != 0 : known != size_)) {
    throw ValueError(concat("reshape: the ", size_, " elements of shape ", format_shape(shape_),
                            " do not fit the shape ", format_shape(shape)));
  }
  if (infer) *unknown = size_ / known;
  return view;
}

Tensor Tensor::view(DType dtype) const {
  Tensor view = *this;
  view.dtype_ = dtype;
  const auto from = static_cast<std::int64_t>(itemsize(dtype_));
  const auto to = static_cast<std::int64_t>(itemsize(dtype));
  if (from == to) return view;
  const auto refuse = [&](const auto&... reason) {
    throw ValueError(concat("view: ", name(dtype_), " of shape ", format_shape(shape_),
                            " cannot be viewed as ", name(dtype), ": ", reason...));
  };
  if (shape_.empty()) refuse("it has no axis to scale; reshape it to (1,) first");
  const std::int64_t row_bytes = shape_.back() * from;
  if (row_bytes % to != 0)
    refuse("the ", row_bytes, " bytes of its last axis are not a multiple of ", to);
  if (size_ != 0 &&
      device_->memory().traits().canonical(reading(*this).address()).offset % itemsize(dtype) !=
          0) {
    refuse("its address is not a multiple of ", to, "; view a copy of it");
  }
  view.shape_.back() = row_bytes / to;
  view.size_ = checked_size("view", view.shape_, dtype);
  return view;
}

Tensor Tensor::slice(std::int64_t begin, std::int64_t end) const {
  const std::int64_t rows = leading_extent(shape_);
  if (begin < 0 || begin > end || end > rows) {
    throw IndexError(concat("slice: [", begin, ", ", end, ") is not within ", rows, " rows"));
  }
  const std::int64_t row = rows == 0 ? 0 : size_ / rows;
  Tensor view = *this;
  view.shape_[0] = end - begin;
  view.size_ = (end - begin) * row;
  view.offset_ += static_cast<std::size_t>(begin * row) * itemsize(dtype_);
  return view;
}

Tensor Tensor::operator[](std::int64_t index) const {
  const std::int64_t rows = leading_extent(shape_);
  if (index < -rows || index >= rows) {
    throw IndexError(concat("index ", index, " is out of bounds for ", rows, " rows"));
  }
  if (index < 0) index += rows;
  Tensor view = slice(index, index + 1);
  view.shape_ = Shape(shape_.begin() + 1, shape_.end());
  return view;
}

Tensor empty(Shape shape, DType dtype, Device device) {
  return make_on("empty", std::move(shape), dtype, device, Readiness::in_order);
}

Tensor empty_uncommitted(Shape shape, DType dtype, Device device) {
  const auto bytes =
      static_cast<std::size_t>(checked_size("empty", shape, dtype)) * itemsize(dtype);
  if (bytes == 0) return empty(std::move(shape), dtype, device);
  return TensorInternals::view(reserve_block(open_device(device), bytes), 0, std::move(shape),
                               dtype);
}

void Tensor::commit() const {
  if (block_.get() != nullptr) commit_bytes(*block_.get(), {offset_, offset_ + nbytes()});
}

void Tensor::decommit() const {
  if (block_.get() != nullptr) decommit_bytes(*block_.get(), {offset_, offset_ + nbytes()});
}

Tensor full(Shape shape, Scalar value, DType dtype, Device device) {
  Tensor tensor = make_on("full", std::move(shape), dtype, device, Readiness::in_order);
  assign("full", stream_for("full", &tensor), tensor, value);
  return tensor;
}

}  // namespace devhal
