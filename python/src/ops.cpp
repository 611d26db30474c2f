// The ops and the makers, with their `out` and `stream` arguments.

#include <string>

#include "arguments.h"
#include "arrays.h"
#include "devhal/error.h"
#include "devhal/stream.h"
#include "dtypes.h"
#include "operands.h"

namespace devhal::python {

using namespace nb::literals;

namespace {

const Tensor& as_tensor(const char* call, const char* argument, nb::handle value) {
  const Tensor* tensor = tensor_in(value);
  if (tensor == nullptr) wrong_type(call, argument, "a Tensor", value);
  return *tensor;
}

const Stream& as_stream(const char* call, nb::handle value) {
  return as<Stream>(call, "stream", "a Stream", value);
}

/// Makes a call's `stream` argument, unless it is None, the current stream for work on `tensor`
/// or on `memory`.
class OnStream {
 public:
  OnStream(const char* call, nb::handle stream, const Tensor& tensor) {
    if (!stream.is_none()) select(call, as_stream(call, stream), tensor.device());
  }
  OnStream(const char* call, nb::handle stream, Device memory) {
    if (!stream.is_none()) select(call, as_stream(call, stream), memory);
  }

 private:
  void select(const char* call, const Stream& stream, Device memory) {
    guard_.emplace(stream);
    if (current_stream(memory) == stream) return;
    throw ValueError(std::string(call) + ": the stream belongs to " + stream.device().str() +
                     ", so it cannot run work on " + memory.str());
  }

  std::optional<StreamGuard> guard_;
};

/// Calls the form of an op that makes a new tensor or, given `out`, the form that writes into it.
template <class Make, class Write, class... Arguments>
nb::object result_of(const char* call, nb::handle out, Make make, Write write,
                     const Arguments&... arguments) {
  if (out.is_none()) return wrap(make(arguments...));
  write(as_tensor(call, "out", out), arguments...);
  return nb::borrow(out);
}

/// Binds a function whose last two arguments are `out` and `stream`. Every argument takes None, so
/// that the function words the error itself; `parameters` are what signatures and stubs show.
template <class Function, class... Arguments>
void define(nb::module_& module, const char* name, const std::string& parameters, const char* doc,
            Function function, const Arguments&... arguments) {
  const std::string signature =
      "def " + std::string(name) + "(" + parameters +
      ", out: Tensor | None = None, stream: Stream | None = None) -> Tensor";
  const std::string text = doc + std::string(
                                     "\n\nIt runs on `stream`, or else on the current one. Given "
                                     "`out`, it writes into\nthat tensor and returns it.");
  module.def(name, function, arguments..., "out"_a = nb::none(), "stream"_a = nb::none(),
             nb::sig(signature.c_str()), text.c_str());
}

template <Tensor (*Make)(const Tensor&), void (*Write)(const Tensor&, const Tensor&)>
void bind_unary(nb::module_& module, const char* name, const char* doc) {
  const auto function = [name](nb::handle operand, nb::handle out, nb::handle stream) {
    const Tensor& x = as_tensor(name, "x", operand);
    const OnStream on_stream(name, stream, x);
    return result_of(name, out, Make, Write, x);
  };
  define(module, name, "x: Tensor, *", doc, function, "x"_a.none(), nb::kw_only());
}

template <BinaryOp Make, void (*Write)(const Tensor&, Operand, Operand)>
void bind_binary(nb::module_& module, const char* name, const char* doc) {
  const auto function = [name](nb::handle a, nb::handle b, nb::handle out, nb::handle stream) {
    nb::object result = with_operands(a, b, [&](const Operand& x, const Operand& y) {
      const OnStream on_stream(name, stream, x.tensor() != nullptr ? *x.tensor() : *y.tensor());
      return result_of(name, out, Make, Write, x, y);
    });
    if (result) return result;
    if (tensor_in(a) != nullptr) wrong_type(name, "b", "a Tensor or a number", b);
    wrong_type(name, "a", tensor_in(b) != nullptr ? "a Tensor or a number" : "a Tensor", a);
  };
  const std::string operand = OperandArg::Name.text;
  define(module, name, "a: " + operand + ", b: " + operand + ", *", doc, function, "a"_a.none(),
         "b"_a.none(), nb::kw_only());
}

[[noreturn]] void refuse_dtype(const char* call, DType asked, const Tensor& out) {
  throw TypeError(std::string(call) + ": the dtype is " + name(asked) + ", but that of out is " +
                  name(out.dtype()));
}

void require_same(const char* call, const char* what, const std::string& asked,
                  const std::string& of_out) {
  if (asked == of_out) return;
  throw ValueError(std::string(call) + ": the " + what + " is " + asked + ", but that of out is " +
                   of_out);
}

nb::object cast(nb::handle operand, nb::handle asked, nb::handle out, nb::handle stream) {
  const Tensor& x = as_tensor("cast", "x", operand);
  const OnStream on_stream("cast", stream, x);
  const auto write = [](const Tensor& target, const Tensor& source, DType dtype) {
    if (dtype != target.dtype()) refuse_dtype("cast", dtype, target);
    ops::cast_out(target, source);
  };
  return result_of("cast", out, ops::cast, write, x, as_dtype("cast", asked));
}

nb::object sum(nb::handle operand, nb::handle axis, nb::handle keepdims, nb::handle out,
               nb::handle stream) {
  const Tensor& x = as_tensor("sum", "x", operand);
  std::optional<Shape> axes;
  if (!axis.is_none()) axes = as_shape("sum", "axis", axis);
  const OnStream on_stream("sum", stream, x);
  const auto make = [](const auto&... arguments) { return ops::sum(arguments...); };
  return result_of("sum", out, make, ops::sum_out, x, axes, as_bool("sum", "keepdims", keepdims));
}

nb::object matmul(nb::handle a, nb::handle b, nb::handle transpose_a, nb::handle transpose_b,
                  nb::handle out, nb::handle stream) {
  const Tensor& left = as_tensor("matmul", "a", a);
  const OnStream on_stream("matmul", stream, left);
  return result_of("matmul", out, ops::matmul, ops::matmul_out, left, as_tensor("matmul", "b", b),
                   as_bool("matmul", "transpose_a", transpose_a),
                   as_bool("matmul", "transpose_b", transpose_b));
}

/// The arguments that all makers have.
struct Maker {
  /// The dtype that was asked for, or else that of `out`.
  std::optional<DType> chosen_dtype() const {
    if (!dtype.is_none()) return as_dtype(call, dtype);
    if (!out.is_none()) return as_tensor(call, "out", out).dtype();
    return std::nullopt;
  }

  /// `like` gives the device if neither `device` nor `out` does; after it, `stream` does.
  nb::object make(Shape shape, DType type, std::optional<Scalar> value,
                  const Tensor* like = nullptr) const {
    const Tensor* target = out.is_none() ? nullptr : &as_tensor(call, "out", out);
    const Tensor* model = target != nullptr ? target : like;
    const Device memory = !device.is_none()   ? as_device(call, device)
                          : model != nullptr  ? model->device()
                          : !stream.is_none() ? as_stream(call, stream).device()
                                              : current_device();
    const OnStream on_stream(call, stream, memory);
    if (target == nullptr) {
      if (value) return wrap(full(std::move(shape), *value, type, memory));
      return wrap((committed ? empty : empty_uncommitted)(std::move(shape), type, memory));
    }
    if (!committed)
      throw ValueError("empty: committed=False makes a new tensor, so it takes no out");
    require_same(call, "shape", nb::str(to_tuple(shape)).c_str(),
                 nb::str(to_tuple(target->shape())).c_str());
    require_same(call, "device", memory.str(), target->device().str());
    if (type != target->dtype()) refuse_dtype(call, type, *target);
    if (target->is_read_only()) throw ValueError(std::string(call) + ": out is read-only");
    if (value) target->copy_(*value);
    return nb::borrow(out);
  }

  const char* call;
  nb::handle dtype;
  nb::handle device;
  nb::handle out;
  nb::handle stream;
  bool committed = true;
};

constexpr const char* kMakerParameters =
    ", dtype: DType | DTypeLike | None = None, *, device: Context | str | None = None";

/// Binds a maker, whose `arguments` come before `dtype`.
template <class Function, class... Arguments>
void define_maker(nb::module_& module, const char* name, const std::string& parameters,
                  const char* doc, Function function, const Arguments&... arguments) {
  define(module, name, parameters + kMakerParameters, doc, function, arguments...,
         "dtype"_a = nb::none(), nb::kw_only(), "device"_a = nb::none());
}

std::string shape_parameter() { return std::string("shape: ") + ShapeArg::Name.text; }

void bind_empty(nb::module_& module) {
  const auto function = [](nb::handle shape, nb::handle dtype, nb::handle device,
                           nb::handle committed, nb::handle out, nb::handle stream) {
    const Maker maker{
        "empty", dtype,  device,
        out,     stream, committed.ptr() == Py_True || as_bool("empty", "committed", committed)};
    return maker.make(as_shape("empty", "shape", shape),
                      maker.chosen_dtype().value_or(DType::float32), std::nullopt);
  };
  define(
      module, "empty", shape_parameter() + kMakerParameters + ", committed: bool = True",
      "A tensor whose values are not set; float32 by default.\n\n"
      "With `committed=False` it is only addresses, whose bytes get memory from `Tensor.commit`.",
      function, "shape"_a.none(), "dtype"_a = nb::none(), nb::kw_only(), "device"_a = nb::none(),
      "committed"_a.none() = true);
}

void bind_maker(nb::module_& module, const char* name, int value, const char* doc) {
  const auto function = [=](nb::handle shape, nb::handle dtype, nb::handle device, nb::handle out,
                            nb::handle stream) {
    const Maker maker{name, dtype, device, out, stream};
    return maker.make(as_shape(name, "shape", shape), maker.chosen_dtype().value_or(DType::float32),
                      value);
  };
  define_maker(module, name, shape_parameter(), doc, function, "shape"_a.none());
}

void bind_maker_like(nb::module_& module, const char* name, std::optional<int> value,
                     const char* doc) {
  const auto function = [=](nb::handle x, nb::handle dtype, nb::handle device, nb::handle out,
                            nb::handle stream) {
    const Maker maker{name, dtype, device, out, stream};
    auto [shape, type] = layout_of(name, x, maker.chosen_dtype());
    return maker.make(std::move(shape), type, value, tensor_in(x));
  };
  define_maker(module, name, "x: Tensor | ArrayLike", doc, function, "x"_a.none());
}

nb::object make_full(nb::handle shape, nb::handle fill, nb::handle asked, nb::handle device,
                     nb::handle out, nb::handle stream) {
  const Maker maker{"full", asked, device, out, stream};
  std::optional<DType> chosen = maker.chosen_dtype();
  nb::object value = nb::borrow(fill);
  if (nb::isinstance(fill, numpy().attr("generic"))) {
    if (!chosen) chosen = as_dtype("full", fill.attr("dtype"));
    value = fill.attr("item")();
  }
  const DType dtype = chosen.value_or(PyBool_Check(fill.ptr())   ? DType::bool_
                                      : PyLong_Check(fill.ptr()) ? DType::int64
                                                                 : DType::float32);
  const std::optional<Scalar> scalar = as_scalar(value, dtype);
  if (!scalar) wrong_type("full", "fill_value", "a real number", fill);
  return maker.make(as_shape("full", "shape", shape), dtype, scalar);
}

}  // namespace

void bind_ops(nb::module_& module) {
  bind_empty(module);
  bind_maker(module, "zeros", 0, "A tensor of zeros; float32 by default.");
  bind_maker(module, "ones", 1, "A tensor of ones; float32 by default.");
  bind_maker_like(module, "empty_like", std::nullopt,
                  "`empty` with the shape of x, and by default its dtype and device.");
  bind_maker_like(module, "zeros_like", 0,
                  "`zeros` with the shape of x, and by default its dtype and device.");
  define_maker(module, "full", shape_parameter() + ", fill_value: float | generic",
               "A tensor of one value, by default with the dtype of `Tensor(fill_value)`.",
               make_full, "shape"_a.none(), "fill_value"_a.none());

  bind_binary<ops::add, ops::add_out>(module, "add", "a + b, with broadcasting.");
  bind_binary<ops::sub, ops::sub_out>(module, "sub", "a - b, with broadcasting.");
  bind_binary<ops::mul, ops::mul_out>(module, "mul", "a * b, with broadcasting.");
  bind_binary<ops::div, ops::div_out>(module, "div",
                                      "a / b, with broadcasting. Integers give float64.");
  bind_binary<ops::maximum, ops::maximum_out>(module, "maximum",
                                              "The larger of each pair. A NaN wins.");
  bind_unary<ops::neg, ops::neg_out>(module, "neg", "The negated values.");
  bind_unary<ops::abs, ops::abs_out>(module, "abs", "The absolute values.");
  bind_unary<ops::exp, ops::exp_out>(module, "exp", "e to the power of each value.");
  bind_unary<ops::relu, ops::relu_out>(module, "relu", "maximum(x, 0), in the dtype of x.");

  define(module, "cast", "x: Tensor, dtype: DType | DTypeLike, *",
         "A copy of the values in another dtype.\n\n"
         "A float that an integer dtype cannot hold is clamped to that dtype's range or, for 8\n"
         "and 16 bits, clamped to int32 and then wrapped. NaN gives 0. A bool whose byte is\n"
         "not 0 counts as 1.",
         cast, "x"_a.none(), "dtype"_a.none(), nb::kw_only());
  define(module, "sum",
         std::string("x: Tensor, axis: ") + ShapeArg::Name.text +
             " | None = None, keepdims: bool = False, *",
         "Sum over one axis, several or all. Integers and bool give int64.", sum, "x"_a.none(),
         "axis"_a = nb::none(), "keepdims"_a.none() = false, nb::kw_only());
  define(module, "matmul",
         "a: Tensor, b: Tensor, *, transpose_a: bool = False, transpose_b: bool = False",
         "NumPy's matrix product, batched. A transpose swaps an operand's last two axes.\n\n"
         "float32 times float16 or bfloat16 makes no whole copy of the narrower operand: the\n"
         "CPU converts as it reads, and other devices convert 16 MiB at a time unless that\n"
         "operand is a batch of matrices.",
         matmul, "a"_a.none(), "b"_a.none(), nb::kw_only(), "transpose_a"_a.none() = false,
         "transpose_b"_a.none() = false);
}

}  // namespace devhal::python
