#include "standins/ascend/compute.h"

#include <cstring>

#include "standins/ascend/guarantees.h"
#include "support/reference_kernel.h"

namespace standin::ascend {
namespace {

using Bytes = std::vector<std::byte>;

/// Copies between a tensor, broadcast to `shape`, and contiguous bytes.
void transfer(const Tensor& tensor, const Extents& shape, std::byte* flat, bool into_tensor) {
  const std::size_t item = itemsize(tensor.dtype);
  const bool whole = tensor.shape == shape && tensor.contiguous();
  const std::size_t run = whole ? size_of(shape) * item : item;
  Extents index(shape.size());
  for (std::int64_t left = whole ? 1 : size_of(shape); left > 0; --left, flat += run) {
    std::int64_t at = tensor.offset;
    for (std::int64_t i = 1; i <= std::ssize(tensor.shape); ++i) {
      if (tensor.shape.end()[-i] != 1) at += index.end()[-i] * tensor.strides.end()[-i];
    }
    std::byte* element = tensor.host + at * item;
    std::memcpy(into_tensor ? element : flat, into_tensor ? flat : element, run);
    for (std::size_t i = shape.size(); i-- > 0;) {
      if (++index[i] < shape[i]) break;
      index[i] = 0;
    }
  }
}

}  // namespace

std::int64_t size_of(const Extents& shape) {
  std::int64_t size = 1;
  for (const std::int64_t extent : shape) size *= extent;
  return size;
}

bool Tensor::contiguous() const {
  std::int64_t step = 1;
  for (std::size_t i = shape.size(); i-- > 0; step *= shape[i]) {
    if (shape[i] != 1 && strides[i] != step) return false;
  }
  return true;
}

void compute(Op op, const std::vector<Tensor>& tensors, bool on_310p, bool in_hf32) {
  const Tensor& out = tensors.back();
  const Tensor& first = tensors[0];
  devhal::detail::BuiltinOp kernel;
  kernel.op = op;
  kernel.dtype = out.dtype;
  kernel.input_dtype = first.dtype;
  std::array<Extents, 2> shapes = {out.shape, out.shape};
  if (op == Op::sum) {
    shapes[0] = first.shape;
    kernel.m = first.shape[0];
    kernel.k = first.shape[1];
    kernel.n = first.shape[2];
  } else if (op == Op::matmul) {
    kernel.m = out.shape.end()[-2];
    kernel.k = shapes[0].back() = shapes[1].end()[-2] = first.shape.back();
    kernel.n = out.shape.back();
    kernel.axes.push_back(
        {size_of(out.shape) / kernel.m / kernel.n, {kernel.m * kernel.k, kernel.k * kernel.n}});
  } else {
    kernel.axes.push_back({size_of(out.shape), {1, 1}});
  }

  std::array<Bytes, 2> inputs;
  for (int i = 0; i < input_count(op); ++i) {
    inputs[i].resize(size_of(shapes[i]) * itemsize(first.dtype));
    transfer(tensors[i], shapes[i], inputs[i].data(), false);
    for (std::size_t at = 0; in_hf32 && at < inputs[i].size(); at += 4) {
      inputs[i][at] = std::byte{0};
      inputs[i][at + 1] &= std::byte{0xf0};
    }
    kernel.in[i] = devhal::detail::address_of(inputs[i].data());
  }
  Bytes result(size_of(out.shape) * itemsize(out.dtype));
  kernel.out = devhal::detail::address_of(result.data());
  if (op == Op::cast && first.dtype == out.dtype) {
    result = inputs[0];
  } else {
    devhal::test::run_reference(kernel);
    spoil_unguaranteed(kernel, on_310p);
  }
  transfer(out, out.shape, result.data(), true);
}

void compute(Logic logic, const std::vector<Tensor>& tensors) {
  const Tensor& out = tensors.back();
  const std::int64_t size = size_of(out.shape);
  std::array<Bytes, 3> inputs;
  for (std::size_t i = 0; i + 1 < tensors.size(); ++i) {
    inputs[i].resize(size * itemsize(tensors[i].dtype));
    transfer(tensors[i], out.shape, inputs[i].data(), false);
  }
  const auto in = [&](int which, std::size_t index) {
    return devhal::test::read_element(inputs[which].data(), tensors[which].dtype,
                                      static_cast<std::int64_t>(index));
  };
  const std::size_t item = itemsize(out.dtype);
  const auto byte_at = [&](std::size_t i) {
    switch (logic) {
      case Logic::bit_and: return inputs[0][i] & inputs[1][i];
      case Logic::bit_or: return inputs[0][i] | inputs[1][i];
      case Logic::greater_equal: return static_cast<std::byte>(in(0, i) >= in(1, i));
      case Logic::not_equal: return static_cast<std::byte>(in(0, i) != in(1, i));
      default: return inputs[inputs[0][i / item] != std::byte{0} ? 1 : 2][i];
    }
  };
  Bytes result(size * item);
  for (std::size_t i = 0; i < result.size(); ++i) result[i] = byte_at(i);
  transfer(out, out.shape, result.data(), true);
}

}  // namespace standin::ascend
