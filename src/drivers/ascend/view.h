#pragma once

#include <array>
#include <functional>
#include <span>

#include "core/builtin_op.h"
#include "devhal/error.h"
#include "drivers/ascend/api/aclnn.h"

namespace devhal::detail::ascend {

/// Elements in device memory, as aclnn is to see them.
struct View {
  struct Dimension {
    std::int64_t extent;
    std::int64_t stride;  ///< In elements.
  };

  std::uintptr_t address = 0;
  DType dtype = DType::float32;
  SmallVector<Dimension, aclnn::kMostAxes> dimensions = {};
};

/// The views of a kernel's two inputs and its output.
using Views = std::array<View, 3>;

/// Calls `visit` with views of at most `rank` dimensions that together cover `views`, which have
/// one rank. The last `whole` dimensions are never split.
void for_each_part(const Views& views, std::size_t rank, std::size_t whole,
                   const std::function<void(const Views&)>& visit);

/// Calls `visit` with slices of `views`, which have one shape, of at most `most` elements each.
void for_each_piece(const Views& views, std::int64_t most,
                    const std::function<void(const Views&)>& visit);

aclnn::DataType data_type(DType dtype);

/// Owns one of aclnn's descriptors. It may go as soon as its operator has been queued.
template <class Handle>
class Descriptor {
 public:
  /// Throws DeviceError for a null handle.
  Descriptor(Handle handle, const Function<acl::Result(Handle)>& destroy)
      : handle_(handle), destroy_(destroy) {
    if (handle == nullptr) refuse();
  }
  ~Descriptor() { destroy_.attempt(handle_); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  operator Handle() const { return handle_; }

 private:
  [[noreturn]] static void refuse() {
    throw DeviceError("aclnn could not make a descriptor; the host may be out of memory");
  }

  Handle handle_;
  const Function<acl::Result(Handle)>& destroy_;
};

/// The bytes of one element.
using Value = decltype(BuiltinOp::immediate);

Descriptor<aclnn::Tensor> tensor(const View& view);
Descriptor<aclnn::Scalar> scalar(Value value, DType dtype);
/// The integer 1, which serves as the `alpha` of every dtype.
Descriptor<aclnn::Scalar> one();
Descriptor<aclnn::IntArray> int_array(std::span<const std::int64_t> values);

}  // namespace devhal::detail::ascend
