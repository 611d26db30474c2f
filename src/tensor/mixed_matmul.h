#pragma once

#include <array>

#include "runtime/ops.h"
#include "tensor/internals.h"

namespace devhal::detail {

/// Gives a matmul, which is otherwise complete, its addresses, and queues it.
inline void submit_product(StreamState& stream, BuiltinOp& product, const Tensor& a,
                           const Tensor& b, const Tensor& out) {
  const std::array uses = {reading(a), reading(b), writing(out)};
  product.in = {uses[0].address(), uses[1].address()};
  product.out = uses[2].address();
  submit_op(stream, "matmul", uses, product);
}

/// The same for operands whose dtypes differ. It makes no whole copy of a large matrix.
void multiply_mixed(StreamState& stream, BuiltinOp& product, const Tensor& a, const Tensor& b,
                    const Tensor& out);

}  // namespace devhal::detail
