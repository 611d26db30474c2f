#pragma once

#include <vector>

#include "core/builtin_op.h"

namespace standin::ascend {

using devhal::DType;
using devhal::detail::Op;
using Extents = std::vector<std::int64_t>;

/// What `aclCreateTensor` describes.
struct Tensor {
  DType dtype;
  Extents shape;
  Extents strides;
  std::int64_t offset = 0;
  std::uintptr_t storage = 0;
  std::size_t storage_bytes = 0;
  std::byte* host = nullptr;  ///< Where the host finds the storage, once the work is queued.

  bool contiguous() const;
};

std::int64_t size_of(const Extents& shape);

/// The operators that are not among devhal's ops.
enum class Logic : std::uint8_t { bit_and, bit_or, greater_equal, not_equal, where };

/// Runs an operator with the reference kernels, but gives a wrong result wherever the manuals
/// guarantee none. The output is the last tensor, and the inputs broadcast to it. A sum is over the
/// middle axis of three. `in_hf32` cuts float32 inputs to 11 bits of fraction.
void compute(Op op, const std::vector<Tensor>& tensors, bool on_310p, bool in_hf32 = false);
void compute(Logic logic, const std::vector<Tensor>& tensors);

}  // namespace standin::ascend
