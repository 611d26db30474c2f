#include "launch.h"

#include <memory>
#include <vector>

#include "arrays.h"
#include "call_site.h"
#include "devhal/error.h"
#include "errors.h"
#include "native_call.h"
#include "operands.h"

namespace devhal::python {

using namespace nb::literals;

namespace {

using TensorsArg = Annotated<"Tensor | collections.abc.Iterable[Tensor]">;

std::vector<Tensor> as_tensors(const char* call, const char* argument, nb::handle value) {
  if (const Tensor* only = tensor_in(value)) return {*only};
  if (!nb::isinstance<nb::iterable>(value)) wrong_type(call, argument, "a list of Tensors", value);
  std::vector<Tensor> tensors;
  for (const nb::handle item : value) {
    const Tensor* tensor = tensor_in(item);
    if (tensor == nullptr) wrong_type(call, argument, "Tensors", item);
    tensors.push_back(*tensor);
  }
  return tensors;
}

nb::tuple as_args(nb::handle value) {
  if (!PyTuple_Check(value.ptr()) && !PyList_Check(value.ptr())) {
    wrong_type("launch", "args", "a tuple or a list", value);
  }
  const nb::tuple args(value);
  for (const nb::handle item : args) {
    if (tensor_in(item) != nullptr) {
      throw TypeError("launch: a Tensor in args would not be ordered; put it in reads or writes");
    }
  }
  return args;
}

std::vector<Region> regions(const std::vector<Tensor>& tensors) {
  return {tensors.begin(), tensors.end()};
}

/// "load raised KeyError: 'x'". The user's objects may fail even at this.
std::string describe(nb::handle function, nb::handle exception) {
  const std::string type = Py_TYPE(exception.ptr())->tp_name;
  try {
    const nb::object name = nb::getattr(function, "__qualname__", nb::str("the function"));
    const nb::object text =
        invoke(nb::str("{} raised {}: {}").attr("format"), name, type.c_str(), exception);
    return nb::bytes(text.attr("encode")("utf-8", "backslashreplace")).c_str();
  } catch (const nb::python_error&) {
    return "the function raised " + type;
  }
}

struct PythonCall {
  void operator()() {
    if (!with_gil([this] { call(); })) throw DeviceError("Python has shut down");
  }

  void call() {
    const SharedObject callable = std::move(function);  // Dropped while the GIL is still held.
    const SharedObject rest = std::move(args);
    nb::list views;
    const std::shared_ptr<detail::Holds> held = std::move(holds);  // It ends before the views do.
    try {
      if (detail::is_tracing()) detail::name_running_function(function_name(callable.get()));
      for (const Tensor& tensor : reads) views.append(view_of(tensor, false));
      for (const Tensor& tensor : writes) views.append(view_of(tensor, true));
      nb::list arguments;
      arguments.extend(views);
      if (rest) arguments.extend(nb::handle(rest.get()));
      reads.clear();  // The views have taken over the references that are held.
      writes.clear();
      const nb::object result = invoke_with(callable.get(), nb::tuple(arguments));
      PyObject* const lazy = result.ptr();
      if (PyCoro_CheckExact(lazy)) result.attr("close")();
      if (PyCoro_CheckExact(lazy) || PyGen_Check(lazy) || PyAsyncGen_CheckExact(lazy)) {
        throw TypeError("a stream cannot run a generator or an async function; launch a plain one");
      }
    } catch (const nb::python_error& error) {
      throw FunctionError(describe(callable.get(), error.value()), error.value(), views,
                          held ? held->bytes() : 0);
    }
  }

  SharedObject function;
  std::vector<Tensor> reads;
  std::vector<Tensor> writes;
  std::shared_ptr<detail::Holds> holds = nullptr;  // After the tensors, so that it ends first.
  SharedObject args = nullptr;
};

void launch(const Stream& stream, Annotated<"collections.abc.Callable[..., object]"> function,
            TensorsArg reads, TensorsArg writes,
            Annotated<"collections.abc.Sequence[object]"> rest) {
  if (PyCallable_Check(function.ptr()) == 0) wrong_type("launch", "fn", "callable", function);
  PythonCall call{share(nb::borrow(function)), as_tensors("launch", "reads", reads),
                  as_tensors("launch", "writes", writes)};
  const std::vector<Region> read = regions(call.reads);
  const std::vector<Region> written = regions(call.writes);
  const nb::tuple args = as_args(rest);
  std::function<void()> native = native_call(function, call.reads, call.writes, args);
  if (native) return stream.launch(std::move(native), read, written);
  if (!args.empty()) call.args = share(args);
  if (!read.empty() || !written.empty())
    call.holds = std::make_shared<detail::Holds>(read, written);
  stream.launch(std::move(call), read, written);
}

/// The `with` block that `Stream.access` returns.
struct AccessBlock {
  Stream stream;
  std::vector<Region> reads;
  std::vector<Region> writes;
  std::shared_ptr<StreamAccess> open;
};

}  // namespace

void bind_launch(nb::module_& module, nb::class_<Stream>& stream) {
  nb::class_<AccessBlock>(module, "Access", "What `Stream.access` returns, for use in `with`.")
      .def("__enter__",
           [](AccessBlock& self) {
             if (self.open) throw ValueError("access: this block is already open");
             self.open = std::make_shared<StreamAccess>(self.stream, self.reads, self.writes);
             return self.open->handle();
           })
      .def("__exit__", [](AccessBlock& self, const nb::args& exception) {
        const bool failed = !exception.empty() && !exception[0].is_none();
        if (const auto open = std::exchange(self.open, nullptr)) open->finish(failed);
      });

  stream
      .def("launch", launch, "fn"_a, "reads"_a = nb::tuple(), "writes"_a = nb::tuple(),
           nb::kw_only(), "args"_a = nb::tuple(),
           "Run `fn` on the stream's thread, in order; return at once.\n\n"
           "`fn` gets NumPy views that share the tensors' memory, with no copy: the reads\n"
           "(read-only), then the writes; and after them `args`. bfloat16 comes as its bits, in\n"
           "uint16. `fn` may not submit work or wait for any. If it raises, so does the first\n"
           "wait that covers it.\n\n"
           "A ctypes function or Numba cfunc runs without the GIL. It gets the tensors'\n"
           "addresses and then the numbers in `args`; or with no `args`, if it takes them, the\n"
           "tensors' numbers of elements.")
      .def(
          "access",
          [](const Stream& self, TensorsArg reads, TensorsArg writes) {
            return AccessBlock{self, regions(as_tensors("access", "reads", reads)),
                               regions(as_tensors("access", "writes", writes)), nullptr};
          },
          "reads"_a = nb::tuple(), "writes"_a = nb::tuple(),
          "Order native work: `with stream.access(reads, writes) as handle:`.\n\n"
          "Work that the block queues on `handle` is ordered like an op on those tensors. On CPU\n"
          "the handle is 0: entering waits for the stream, and the block does the work itself.");
}

}  // namespace devhal::python
