#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <variant>
#include <vector>

#include "devhal/buffer.h"
#include "devhal/detail/small_vector.h"
#include "devhal/device.h"
#include "devhal/dtype.h"
#include "devhal/export.h"

namespace devhal {

namespace detail {
class DeviceState;
struct TensorInternals;

/// Matches `std::complex<Part>`, without the cost of its header.
template <class T, class Part>
concept ComplexOf = sizeof(T) == 2 * sizeof(Part) && requires(const T& number) {
  { number.imag() } -> std::same_as<Part>;
};
}  // namespace detail

/// Extents, outermost first. At most 64.
using Shape = detail::SmallVector<std::int64_t, 4>;

/// A number that adapts to the tensor beside it, as Python's numbers do in NumPy 2.
class Scalar {
 public:
  /// Converts implicitly from a `bool`, an integer or a floating-point number.
  Scalar(bool value) : value_(value) {}
  template <std::integral T>
  Scalar(T value) : value_(static_cast<std::int64_t>(value)) {
    if constexpr (std::is_unsigned_v<T> && sizeof(T) == sizeof(std::uint64_t)) {
      if (value <= INT64_MAX) return;
      value_ = static_cast<double>(value);
      beyond_int64_ = value;
    }
  }
  template <std::floating_point T>
  Scalar(T value) : value_(static_cast<double>(value)) {}

  /// The number. An integer of 2^63 or more appears here as the nearest double.
  const std::variant<bool, std::int64_t, double>& value() const { return value_; }
  /// The exact value of such an integer, or 0 for any other number.
  std::uint64_t beyond_int64() const { return beyond_int64_; }

 private:
  std::variant<bool, std::int64_t, double> value_;
  std::uint64_t beyond_int64_ = 0;
};

/// The dtype of a C++ element type.
template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>)
    return DType::float32;
  else if constexpr (std::is_same_v<T, double>)
    return DType::float64;
  else if constexpr (std::is_same_v<T, std::int8_t>)
    return DType::int8;
  else if constexpr (std::is_same_v<T, std::uint8_t>)
    return DType::uint8;
  else if constexpr (std::is_same_v<T, std::int32_t>)
    return DType::int32;
  else if constexpr (std::is_same_v<T, std::int64_t>)
    return DType::int64;
  else if constexpr (std::is_same_v<T, std::int16_t>)
    return DType::int16;
  else if constexpr (std::is_same_v<T, std::uint16_t>)
    return DType::uint16;
  else if constexpr (std::is_same_v<T, std::uint32_t>)
    return DType::uint32;
  else if constexpr (std::is_same_v<T, std::uint64_t>)
    return DType::uint64;
  else if constexpr (detail::ComplexOf<T, float>)
    return DType::complex64;
  else if constexpr (detail::ComplexOf<T, double>)
    return DType::complex128;
  else
    static_assert(sizeof(T) == 0, "no dtype has this element type");
}

/// A C-contiguous array on a device. Copies and views share memory, and `const` applies to the
/// handle rather than to the elements. Work on it runs on the current stream of its device, after
/// any conflicting work on other streams.
class DEVHAL_API Tensor {
 public:
  /// Copies host memory. Complete on return.
  Tensor(const void* data, Shape shape, DType dtype, Device device = current_device());
  /// Copies `values`, which must have as many elements as `shape`. The dtype is that of `T`.
  template <class T>
  DEVHAL_INLINE Tensor(const std::vector<T>& values, Shape shape, Device device = current_device())
      : Tensor(values.data(), fitted(std::move(shape), values.size()), dtype_of<T>(), device) {}
  /// A uint8 tensor over all of a buffer, which it keeps alive. `view` gives it another dtype.
  explicit Tensor(const Buffer& buffer);

  /// The extents, outermost first.
  const Shape& shape() const { return shape_; }
  /// The element type.
  DType dtype() const { return dtype_; }
  /// Where the memory is.
  Device device() const;
  /// The number of elements.
  std::int64_t size() const { return size_; }
  /// The size of the elements, in bytes.
  std::size_t nbytes() const { return static_cast<std::size_t>(size_) * itemsize(dtype_); }
  /// True for an import of a read-only array and for its views. Writes to one throw ValueError.
  bool is_read_only() const { return read_only_; }
  /// An address on the tensor's device; null if it is empty. Nothing is ordered by asking, so use
  /// it in `Stream::launch` or under a StreamAccess. Throws ValueError on OpenCL, whose memory has
  /// no addresses.
  void* data() const;
  /// The memory as the vendor's API takes it, on every device; zeros if the tensor is empty.
  NativeMemory native_memory() const;
  /// `data()` as a typed pointer. Throws TypeError unless `T` is the dtype's element type.
  template <class T>
  T* data() const {
    require_dtype(dtype_of<T>());
    return static_cast<T*>(data());
  }
  /// The tensor's bytes, for a list of reads or writes.
  operator Region() const;

  /// A view with another shape. One extent may be -1.
  Tensor reshape(Shape shape) const;
  /// A view of the same bytes as another dtype; the last axis scales. Throws ValueError if that
  /// axis does not hold whole elements of `dtype`, or the address is not aligned to them.
  Tensor view(DType dtype) const;
  /// A view of rows [begin, end) of the leading axis. Throws IndexError.
  Tensor slice(std::int64_t begin, std::int64_t end) const;
  /// A view of one row. A negative index counts from the end.
  Tensor operator[](std::int64_t index) const;

  /// A copy on another device, or this same tensor if it is already there. The copy is queued on
  /// the accelerator's current stream if one side is host memory, and otherwise on the
  /// destination's.
  Tensor to(Device device) const;
  /// Whether other processes can be given this tensor's memory.
  bool is_shared() const;
  /// A copy that they can be given, complete on return, or this same tensor if it is shared. Host
  /// memory goes to `cpu_shared`. Throws ValueError if the device's driver cannot share.
  [[nodiscard]] Tensor share_memory() const;
  /// Overwrites the elements from any device, casting and broadcasting as NumPy's assignment does.
  void copy_(const Tensor& source) const;
  /// Sets every element to `value`. Throws OverflowError if an integer dtype cannot hold it.
  void copy_(Scalar value) const;

  /// Gives this view's bytes memory, at the same address, and keeps what is committed already. It
  /// waits only as an allocation does. Throws OutOfMemoryError, and then changes nothing; or
  /// ValueError unless the view is of a tensor from `empty_uncommitted`.
  void commit() const;
  /// Gives that memory up, without waiting. Throws DeviceError while an export can reach it.
  void decommit() const;

  /// Reads on the current stream into `nbytes()` of host memory, and waits for that.
  void copy_to_host(void* destination) const;
  /// Reads as `copy_to_host` does. Throws TypeError unless `T` is the dtype's element type.
  template <class T>
  DEVHAL_INLINE std::vector<T> to_vector() const {
    require_dtype(dtype_of<T>());
    std::vector<T> values(static_cast<std::size_t>(size_));
    copy_to_host(values.data());
    return values;
  }

 private:
  friend struct detail::TensorInternals;

  Tensor(detail::DeviceState* device, Shape&& shape, std::int64_t size, DType dtype)
      : device_(device), size_(size), dtype_(dtype), shape_(std::move(shape)) {}

  static Shape fitted(Shape shape, std::size_t size);
  void require_dtype(DType dtype) const;

  detail::BlockRef block_;
  detail::DeviceState* device_;
  std::size_t offset_ = 0;
  std::int64_t size_;
  DType dtype_;
  bool read_only_ = false;
  Shape shape_;
};

/// A tensor whose values are not set.
DEVHAL_API Tensor empty(Shape shape, DType dtype = DType::float32,
                        Device device = current_device());
/// Addresses with no memory, which count as nothing until `commit`. Only a kernel may be given
/// bytes that are not committed, and it must not touch them; other work throws DeviceError.
DEVHAL_API Tensor empty_uncommitted(Shape shape, DType dtype = DType::float32,
                                    Device device = current_device());
/// A tensor in which every element is `value`.
DEVHAL_API Tensor full(Shape shape, Scalar value, DType dtype = DType::float32,
                       Device device = current_device());
/// A tensor of zeros.
DEVHAL_INLINE Tensor zeros(Shape shape, DType dtype = DType::float32,
                           Device device = current_device()) {
  return full(std::move(shape), 0, dtype, device);
}
/// A tensor of ones.
DEVHAL_INLINE Tensor ones(Shape shape, DType dtype = DType::float32,
                          Device device = current_device()) {
  return full(std::move(shape), 1, dtype, device);
}
/// `empty` with the shape, dtype and device of `x`.
DEVHAL_INLINE Tensor empty_like(const Tensor& x) { return empty(x.shape(), x.dtype(), x.device()); }
/// `zeros` with the shape, dtype and device of `x`.
DEVHAL_INLINE Tensor zeros_like(const Tensor& x) { return zeros(x.shape(), x.dtype(), x.device()); }

}  // namespace devhal
