#include "drivers/ascend/view.h"

#include <algorithm>
#include <bit>

namespace devhal::detail::ascend {

void for_each_part(const Views& views, std::size_t rank, std::size_t whole,
                   const std::function<void(const Views&)>& visit) {
  const auto& all = views.back().dimensions;
  if (all.size() <= rank) return visit(views);
  // Looping over the shortest dimension takes the fewest launches.
  const auto* shortest = std::min_element(all.begin(), all.end() - whole,
                                          [](auto a, auto b) { return a.extent < b.extent; });
  const std::size_t axis = shortest - all.begin();
  Views parts = views;
  for (View& part : parts) {
    std::rotate(part.dimensions.begin() + axis, part.dimensions.begin() + axis + 1,
                part.dimensions.end());
    part.dimensions.pop_back();
  }
  for (std::int64_t step = 0; step < shortest->extent; ++step) {
    for_each_part(parts, rank, whole, visit);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      parts[i].address += views[i].dimensions[axis].stride * itemsize(parts[i].dtype);
    }
  }
}

void for_each_piece(const Views& views, std::int64_t most,
                    const std::function<void(const Views&)>& visit) {
  const auto& all = views.back().dimensions;
  std::int64_t size = 1;
  for (const auto& dimension : all) size *= dimension.extent;
  if (size <= most) return visit(views);
  std::size_t axis = 0;
  while (all[axis].extent == 1) ++axis;
  const std::int64_t extent = all[axis].extent;
  const std::int64_t rows = std::max<std::int64_t>(1, most / (size / extent));
  for (std::int64_t start = 0; start < extent; start += rows) {
    Views pieces = views;
    for (View& piece : pieces) {
      piece.address += start * piece.dimensions[axis].stride * itemsize(piece.dtype);
      piece.dimensions[axis].extent = std::min(rows, extent - start);
    }
    for_each_piece(pieces, most, visit);
  }
}

aclnn::DataType data_type(DType dtype) {
  using enum aclnn::DataType;
  // uint16, uint32 and uint64 are only copied and filled, so aclnn is given their signed twins.
  constexpr std::array kTypes = {bool_,   int8,    uint8, int32, int64, float16, bfloat16,
                                 float32, float64, int16, int16, int32, int64};
  return kTypes[static_cast<std::size_t>(dtype)];
}

Descriptor<aclnn::Tensor> tensor(const View& view) {
  // The storage must be aligned, so a slice is an offset into storage that starts before it.
  const std::uintptr_t storage = view.address / acl::kAlignment * acl::kAlignment;
  const auto offset = static_cast<std::int64_t>((view.address - storage) / itemsize(view.dtype));
  std::int64_t storage_size = offset + 1;
  SmallVector<std::int64_t, aclnn::kMostAxes> extents;
  SmallVector<std::int64_t, aclnn::kMostAxes> strides;
  for (const auto& [extent, stride] : view.dimensions) {
    extents.push_back(extent);
    strides.push_back(stride);
    storage_size += (extent - 1) * stride;
  }
  // A dimension of one element gets the stride that it would have in a contiguous tensor.
  for (std::size_t i = extents.size(); i-- > 0;) {
    if (extents[i] == 1 && strides[i] == 0) {
      strides[i] = i + 1 == extents.size() ? 1 : strides[i + 1] * extents[i + 1];
    }
  }
  const aclnn::Api& api = aclnn::api();
  return {api.aclCreateTensor.attempt(extents.data(), extents.size(), data_type(view.dtype),
                                      strides.data(), offset, aclnn::Format::plain, &storage_size,
                                      1, acl::pointer(storage)),
          api.aclDestroyTensor};
}

Descriptor<aclnn::Scalar> scalar(Value value, DType dtype) {
  auto aligned = std::bit_cast<std::uint64_t>(value);
  const aclnn::Api& api = aclnn::api();
  return {api.aclCreateScalar.attempt(&aligned, data_type(dtype)), api.aclDestroyScalar};
}

Descriptor<aclnn::Scalar> one() {
  return scalar(std::bit_cast<Value>(std::int64_t{1}), DType::int64);
}

Descriptor<aclnn::IntArray> int_array(std::span<const std::int64_t> values) {
  const aclnn::Api& api = aclnn::api();
  return {api.aclCreateIntArray.attempt(values.data(), values.size()), api.aclDestroyIntArray};
}

}  // namespace devhal::detail::ascend
