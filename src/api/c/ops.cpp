#include <array>

#include "api/c/boundary.h"
#include "base/text.h"

using namespace devhal;
using namespace devhal::detail;
using namespace devhal::detail::c;

namespace {

/// The entry of a table that begins at the op `first`.
template <class Table>
auto look_up(const Table& table, std::int32_t first, std::int32_t op, const char* kind) {
  const auto index = static_cast<std::size_t>(std::int64_t{op} - first);
  if (index >= table.size()) throw ValueError(concat(op, " is not ", kind));
  return table[index];
}

Tensor binary(devhal_binary_op op, Operand a, Operand b) {
  constexpr std::array kOps = {ops::add, ops::sub, ops::mul, ops::div, ops::maximum};
  return look_up(kOps, DEVHAL_ADD, op, "a devhal_binary_op")(a, b);
}

devhal_tensor* with_number(const devhal_stream* stream, devhal_binary_op op, const Tensor& x,
                           Scalar number, bool number_first) {
  const StreamGuard guard = select(stream, x.device());
  return new devhal_tensor{number_first ? binary(op, number, x) : binary(op, x, number)};
}

}  // namespace

devhal_status devhal_read(const devhal_stream* stream, const devhal_tensor* tensor,
                          void* destination, std::size_t bytes) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, tensor);
    if (bytes != tensor->value.nbytes()) {
      throw ValueError(concat("the tensor has ", tensor->value.nbytes(), " bytes, not ", bytes));
    }
    const StreamGuard guard = select(stream, tensor->value.device());
    tensor->value.copy_to_host(destination);
  });
}

devhal_status devhal_copy(const devhal_stream* stream, devhal_tensor* target,
                          const devhal_tensor* source) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, target, source);
    const Device to = target->value.device();
    const Device from = source->value.device();
    const StreamGuard guard = select(stream, to.is_host() && !from.is_host() ? from : to);
    target->value.copy_(source->value);
  });
}

devhal_status devhal_fill_float(const devhal_stream* stream, devhal_tensor* target, double value) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, target);
    const StreamGuard guard = select(stream, target->value.device());
    target->value.copy_(value);
  });
}

devhal_status devhal_fill_int(const devhal_stream* stream, devhal_tensor* target,
                              std::int64_t value) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, target);
    const StreamGuard guard = select(stream, target->value.device());
    target->value.copy_(value);
  });
}

devhal_status devhal_cast(const devhal_stream* stream, const devhal_tensor* x, devhal_dtype dtype,
                          devhal_tensor** result) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, x, result);
    const StreamGuard guard = select(stream, x->value.device());
    *result = new devhal_tensor{ops::cast(x->value, to_dtype(dtype))};
  });
}

devhal_status devhal_unary(const devhal_stream* stream, devhal_unary_op op, const devhal_tensor* x,
                           devhal_tensor** result) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, x, result);
    constexpr std::array kOps = {ops::neg, ops::abs, ops::exp, ops::relu};
    const StreamGuard guard = select(stream, x->value.device());
    *result = new devhal_tensor{look_up(kOps, DEVHAL_NEG, op, "a devhal_unary_op")(x->value)};
  });
}

devhal_status devhal_binary(const devhal_stream* stream, devhal_binary_op op,
                            const devhal_tensor* a, const devhal_tensor* b,
                            devhal_tensor** result) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, a, b, result);
    const StreamGuard guard = select(stream, a->value.device());
    *result = new devhal_tensor{binary(op, a->value, b->value)};
  });
}

devhal_status devhal_binary_float(const devhal_stream* stream, devhal_binary_op op,
                                  const devhal_tensor* x, double number, bool number_first,
                                  devhal_tensor** result) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, x, result);
    *result = with_number(stream, op, x->value, number, number_first);
  });
}

devhal_status devhal_binary_int(const devhal_stream* stream, devhal_binary_op op,
                                const devhal_tensor* x, std::int64_t number, bool number_first,
                                devhal_tensor** result) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, x, result);
    *result = with_number(stream, op, x->value, number, number_first);
  });
}

devhal_status devhal_update(const devhal_stream* stream, devhal_binary_op op, devhal_tensor* a,
                            const devhal_tensor* b) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, a, b);
    constexpr std::array<void (*)(const Tensor&, Operand), 4> kOps =
        {operator+=, operator-=, operator*=, operator/=};
    const StreamGuard guard = select(stream, a->value.device());
    look_up(kOps, DEVHAL_ADD, op, "an op with an in-place form")(a->value, b->value);
  });
}

devhal_status devhal_sum(const devhal_stream* stream, const devhal_tensor* x,
                         const std::int64_t* axes, std::size_t axis_count, bool keep_axes,
                         devhal_tensor** result) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, x, result);
    std::optional<Shape> chosen;
    if (axis_count != 0) chosen = shape_of(axes, axis_count);
    const StreamGuard guard = select(stream, x->value.device());
    *result = new devhal_tensor{ops::sum(x->value, chosen, keep_axes)};
  });
}

devhal_status devhal_matmul(const devhal_stream* stream, const devhal_tensor* a,
                            const devhal_tensor* b, bool transpose_a, bool transpose_b,
                            devhal_tensor** result) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, a, b, result);
    const StreamGuard guard = select(stream, a->value.device());
    *result = new devhal_tensor{ops::matmul(a->value, b->value, transpose_a, transpose_b)};
  });
}
