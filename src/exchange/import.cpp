// Tensors from other libraries' arrays.

#include <array>
#include <cstring>
#include <vector>

#include "base/text.h"
#include "devhal/detail/exchange.h"
#include "exchange/imports.h"
#include "pool/presence.h"
#include "runtime/exports.h"
#include "runtime/ops.h"
#include "runtime/registry.h"
#include "runtime/selection.h"
#include "stream/capture.h"
#include "stream/work.h"
#include "tensor/internals.h"

namespace devhal::detail {
namespace {

constexpr const char* kImport = "from_dlpack";
constexpr std::int64_t kLargestSpan = INT64_MAX / 128;  // So that later sums cannot overflow.

/// How to walk an array's bytes in C order.
struct Walk {
  /// Outermost first, with strides in bytes. The last one is a run of adjacent bytes.
  SmallVector<Axis, 2> axes;
  std::int64_t before = 0;  ///< Bytes that lie before the first element.
  std::int64_t span = 1;    ///< From the lowest byte to the highest.
};

Walk plan_walk(const ForeignArray& array) {
  const auto width = static_cast<std::int64_t>(itemsize(array.dtype));
  Walk walk;
  walk.axes.push_back({width, {1, 0}});
  walk.span = width;
  std::int64_t dense = 1;
  for (std::size_t i = array.shape.size(); i-- > 0; dense *= array.shape[i]) {
    const std::int64_t extent = array.shape[i];
    if (extent == 1) continue;
    std::int64_t stride = 0;
    std::int64_t reach = 0;
    if (__builtin_mul_overflow(array.strides.empty() ? dense : array.strides[i], width, &stride) ||
        __builtin_mul_overflow(stride, extent - 1, &reach) || reach == INT64_MIN ||
        __builtin_add_overflow(walk.span, std::abs(reach), &walk.span) ||
        walk.span > kLargestSpan) {
      throw ValueError(concat(kImport, ": the strides ", format_shape(array.strides),
                              " of the shape ", format_shape(array.shape),
                              " reach beyond all memory"));
    }
    walk.before -= std::min<std::int64_t>(reach, 0);
    Axis& inner = walk.axes.back();
    if (stride == inner.extent * inner.stride[0]) {
      inner.extent *= extent;
    } else {
      walk.axes.push_back({extent, {stride, 0}});
    }
  }
  std::reverse(walk.axes.begin(), walk.axes.end());
  return walk;
}

/// `Run` is the length of the last axis, if that is a common one, so that its copy is inlined.
template <std::size_t Run>
std::byte* gather(std::byte* to, const std::byte* from, std::span<const Axis> axes) {
  const std::size_t run = Run != 0 ? Run : static_cast<std::size_t>(axes.back().extent);
  if (axes.size() == 1) return static_cast<std::byte*>(std::memcpy(to, from, run)) + run;
  const std::int64_t extent = axes[0].extent;
  const std::int64_t stride = axes[0].stride[0];
  for (std::int64_t i = 0; i < extent; ++i) {
    to = axes.size() == 2 ? static_cast<std::byte*>(std::memcpy(to, from + i * stride, run)) + run
                          : gather<Run>(to, from + i * stride, axes.subspan(1));
  }
  return to;
}

void gather_on_host(void* to, const void* lowest, const Walk& walk) {
  const std::int64_t run = walk.axes.back().extent;
  const Unlocked unlocked;
  (run == 4   ? gather<4>
   : run == 8 ? gather<8>
              : gather<0>)(static_cast<std::byte*>(to),
                           static_cast<const std::byte*>(lowest) + walk.before, walk.axes);
}

/// Whether the walk is within what `BuiltinOp` allows.
bool suits_kernel(const Walk& walk) {
  return walk.before == 0 && walk.axes.back().extent > 1 && walk.span <= INT32_MAX &&
         walk.axes.size() <= BuiltinOp::kMostAxes;
}

/// Complete on return, since the producer may go on to overwrite its array.
Tensor copy_of(const Tensor& bytes, const Walk& walk, const ForeignArray& array) {
  require_no_capture(kImport);
  DeviceState& device = TensorInternals::device(bytes);
  StreamState& stream = selected_state(device);
  Tensor copy =
      TensorInternals::make(kImport, array.shape, array.dtype, device, stream, Readiness::now);
  const Filling filling(kImport, writing(copy));
  if (device.device().is_host()) {
    begin_access(stream, kImport, std::array{reading(bytes)}, Actor::host);
    gather_on_host(copy.data(), bytes.data(), walk);
  } else if (walk.axes.size() == 1) {
    submit_copy(stream, kImport, writing(copy), reading(bytes));
    host_wait(kImport, latest(stream), moment_of(stream));
  } else if (suits_kernel(walk)) {
    BuiltinOp kernel;
    kernel.dtype = kernel.input_dtype = DType::uint8;
    kernel.out = writing(copy).address();
    kernel.in[0] = reading(bytes).address();
    kernel.axes = walk.axes;
    submit_op(stream, kImport, std::array{reading(bytes), writing(copy)}, kernel);
    host_wait(kImport, latest(stream), moment_of(stream));
  } else {
    std::vector<std::byte> gathered(copy.nbytes());
    gather_on_host(gathered.data(), bytes.to_vector<std::uint8_t>().data(), walk);
    device.upload(writing(copy).address(), gathered.data(), gathered.size());
  }
  return copy;
}

/// Why a tensor cannot share the array's memory, or null.
const char* obstacle(const ForeignArray& array, const Walk& walk, Address first) {
  if (walk.axes.size() != 1) return "not C-contiguous";
  const bool aligned = first.offset % itemsize(array.dtype) == 0;
  return aligned ? nullptr : "not aligned to its elements";
}

}  // namespace

std::intptr_t importing_handle(const Stream& stream) {
  return static_cast<std::intptr_t>(Internals::state(stream).queue().native_handle());
}

Tensor import_array(ForeignArray array, std::optional<bool> copy) {
  const auto shared = [&](Tensor tensor) {
    if (array.read_only && copy == false) TensorInternals::make_read_only(tensor);
    return tensor;
  };
  if (checked_size(kImport, array.shape, array.dtype) == 0) {
    return shared(empty(array.shape, array.dtype, array.device));
  }
  if (array.data == nullptr) {
    throw ValueError(concat(kImport, ": the data is null, but the shape is not empty"));
  }
  const Walk walk = plan_walk(array);
  DeviceState& device = open_device(array.device);
  const MemorySource::Traits traits = device.memory().traits();
  const Address first = traits.canonical(address_of(array.data) + array.offset);
  const char* const reason = obstacle(array, walk, first);
  if (reason != nullptr && copy == false) {
    throw ValueError(concat(kImport, ": the array is ", reason,
                            ", so a tensor cannot share its memory; allow a copy"));
  }

  const auto span = static_cast<std::size_t>(walk.span);
  const Address lowest = device.call_driver(
      [&] { return device.memory().admit(first + -static_cast<std::size_t>(walk.before), span); });
  BlockRef block = find_export(array.device, lowest, span);
  if (block.get() == nullptr) {
    device.limit_run_ahead();
    block = import_block(device, lowest, span, std::move(array.owner));
  }
  const std::size_t offset = lowest.offset - traits.canonical(block.get()->address).offset;
  const Tensor bytes = TensorInternals::view(block, offset, {walk.span}, DType::uint8);
  if (!array.device.is_host()) {
    // Other streams must wait for the producer too.
    StreamState& stream = selected_state(device_of(*block.get()));
    const std::array uses{reading(bytes), writing(bytes)};
    end_access(stream, kImport, uses, Actor::stream);
  }
  if (reason != nullptr || copy.value_or(array.read_only)) return copy_of(bytes, walk, array);
  return shared(
      TensorInternals::view(std::move(block), offset, std::move(array.shape), array.dtype));
}

}  // namespace devhal::detail
