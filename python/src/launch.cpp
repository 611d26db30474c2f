#include "launch.h"

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "arrays.h"
#include "call_site.h"
#include "devhal/error.h"
#include "errors.h"
#include "graph.h"
#include "native_call.h"
#include "operands.h"

namespace devhal::python {

using namespace nb::literals;

namespace {

using TensorsArg = Annotated<"Tensor | collections.abc.Iterable[Tensor]">;

std::vector<Tensor> as_tensors(const char* call, const char* argument, nb::handle value) {
  if (const Tensor* only = tensor_in(value)) return {*only};
  const bool is_list = PyList_CheckExact(value.ptr()) || PyTuple_CheckExact(value.ptr());
  if (!is_list && !nb::isinstance<nb::iterable>(value)) {
    wrong_type(call, argument, "a list of Tensors", value);
  }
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

/// A Python function's launch, until the function begins. Only under the GIL.
struct Pending {
  Reference function;
  Reference args;
  std::vector<Tensor> reads;
  std::vector<Tensor> writes;
  std::unique_ptr<detail::Holds> holds;  // After the tensors, so that it ends first.
  bool names_itself = false;             ///< A trace is to show the function's name.
};

/// They are listed, so that a forked child can drop those which it will never run.
std::list<Pending>& pending() {
  static auto* const calls = new std::list<Pending>;
  return *calls;
}

/// Unlists it first, since dropping it may run finalizers that launch.
Pending take(std::list<Pending>::iterator place) {
  Pending call = std::move(*place);
  pending().erase(place);
  return call;
}

void drop_pending_in_child() {
  std::vector<Pending> dropped;
  for (Pending& call : pending()) dropped.push_back(std::move(call));
}

/// An enqueued function gets the stream's `handle`.
void run(Pending call, std::optional<std::uintptr_t> handle) {
  nb::list views;
  const std::unique_ptr<detail::Holds> held = std::move(call.holds);  // It ends before the views.
  try {
    if (call.names_itself && detail::is_tracing()) {
      detail::name_running_function(function_name(call.function.get()));
    }
    for (const Tensor& tensor : call.reads) views.append(view_of(tensor, false));
    for (const Tensor& tensor : call.writes) views.append(view_of(tensor, true));
    nb::list arguments;
    if (handle) arguments.append(*handle);
    arguments.extend(views);
    arguments.extend(nb::handle(call.args.get()));
    call.reads.clear();  // The views have taken over the references that are held.
    call.writes.clear();
    const nb::object result = invoke_with(call.function.get(), nb::tuple(arguments));
    PyObject* const lazy = result.ptr();
    if (PyCoro_CheckExact(lazy)) result.attr("close")();
    if (PyCoro_CheckExact(lazy) || PyGen_Check(lazy) || PyAsyncGen_CheckExact(lazy)) {
      throw TypeError("a stream cannot run a generator or an async function; launch a plain one");
    }
  } catch (const nb::python_error& error) {
    throw FunctionError(describe(call.function.get(), error.value()), error.value(), views,
                        held ? held->bytes() : 0);
  }
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(views.ptr()); ++i) {
    PyObject* const view = PyList_GET_ITEM(views.ptr(), i);
    if (Py_REFCNT(view) > 1) lend_to(view, "a NumPy array that a function has kept");
  }
}

/// The stream's side of a `Pending`. Any thread may call or drop it.
class PythonCall {
 public:
  explicit PythonCall(Pending call) : place_(pending().insert(pending().end(), std::move(call))) {}
  PythonCall(PythonCall&& other) noexcept : place_(std::exchange(other.place_, std::nullopt)) {}
  ~PythonCall() {
    if (place_) with_gil([place = *place_] { take(place); });
  }

  void operator()(std::optional<std::uintptr_t> handle = {}) {
    if (!place_ || !with_gil([&] { run(take(*std::exchange(place_, std::nullopt)), handle); }))
      throw DeviceError("Python has shut down");
  }

 private:
  std::optional<std::list<Pending>::iterator> place_;
};

/// The same for a graph, which calls it at every replay.
class CapturedCall {
 public:
  explicit CapturedCall(Pending call)
      : call_(new Pending(std::move(call)), [](Pending* own) { with_gil([own] { delete own; }); }) {
  }

  void operator()(std::optional<std::uintptr_t> handle = {}) const {
    const auto another = [](const Reference& object) { return Reference(Py_NewRef(object.get())); };
    const bool ran = with_gil([&] {
      run({another(call_->function), another(call_->args), call_->reads, call_->writes, nullptr},
          handle);
    });
    if (!ran) throw DeviceError("Python has shut down");
  }

 private:
  std::shared_ptr<Pending> call_;
};

using FunctionArg = Annotated<"collections.abc.Callable[..., object]">;

std::string as_name(const char* call, nb::handle name) {
  return name.is_none() ? "" : as_text(call, "name", name);
}

void launch(const Stream& stream, FunctionArg function, TensorsArg reads, TensorsArg writes,
            Annotated<"collections.abc.Sequence[object]"> rest, TextArg chosen_name) {
  if (PyCallable_Check(function.ptr()) == 0) wrong_type("launch", "fn", "callable", function);
  std::vector<Tensor> inputs = as_tensors("launch", "reads", reads);
  std::vector<Tensor> outputs = as_tensors("launch", "writes", writes);
  const std::vector<Region> read = regions(inputs);
  const std::vector<Region> written = regions(outputs);
  const nb::tuple args = as_args(rest);
  const std::string name = as_name("launch", chosen_name);
  const bool captured = detail::is_capturing();
  const bool names_itself = name.empty() && !captured;
  std::function<void()> native = native_call(function, inputs, outputs, args, names_itself);
  if (native) return stream.launch(std::move(native), read, written, name);
  Pending call{Reference(function.inc_ref().ptr()),
               Reference(args.inc_ref().ptr()),
               std::move(inputs),
               std::move(outputs),
               nullptr,
               names_itself};
  if (captured) {
    stream.launch(CapturedCall(std::move(call)), read, written, name);
    return note_captured({function.ptr(), args.ptr()});
  }
  if (!read.empty() || !written.empty())
    call.holds = std::make_unique<detail::Holds>(read, written);
  stream.launch(PythonCall(std::move(call)), read, written, name);
}

void enqueue(const Stream& stream, FunctionArg function, TensorsArg reads, TensorsArg writes,
             TextArg chosen_name) {
  if (PyCallable_Check(function.ptr()) == 0) wrong_type("enqueue", "fn", "callable", function);
  const std::vector<Region> read = regions(as_tensors("enqueue", "reads", reads));
  const std::vector<Region> written = regions(as_tensors("enqueue", "writes", writes));
  const std::string name = as_name("enqueue", chosen_name);
  Pending call{
      Reference(function.inc_ref().ptr()), Reference(nb::tuple().release().ptr()), {}, {}, nullptr};
  if (detail::is_capturing()) {
    stream.enqueue(CapturedCall(std::move(call)), read, written, name);
    return note_captured({function.ptr()});
  }
  const auto once = std::make_shared<PythonCall>(std::move(call));
  stream.enqueue([once](std::uintptr_t handle) { (*once)(handle); }, read, written, name);
}

/// The `with` block that `Stream.access` returns.
struct AccessBlock {
  Stream stream;
  std::vector<Region> reads;
  std::vector<Region> writes;
  std::string name;
  std::shared_ptr<StreamAccess> open;
};

}  // namespace

void bind_launch(nb::module_& module, nb::class_<Stream>& stream) {
  nb::class_<AccessBlock>(module, "Access", "What `Stream.access` returns, for use in `with`.")
      .def(
          "__enter__",
          [](AccessBlock& self) {
            if (self.open) throw ValueError("access: this block is already open");
            self.open =
                std::make_shared<StreamAccess>(self.stream, self.reads, self.writes, self.name);
            return self.open->handle();
          },
          "Wait for what the work needs, and return the native handle.")
      .def(
          "__exit__",
          [](AccessBlock& self, const nb::args& exception) {
            const bool failed = !exception.empty() && !exception[0].is_none();
            try {
              if (const auto open = std::exchange(self.open, nullptr)) open->finish(failed);
              // NOLINTNEXTLINE(bugprone-empty-catch): the next wait raises it.
            } catch (const DeviceError&) {
            }
          },
          "exception"_a, "Put the work in its place among other streams' uses.");
  nb::module_::import_("os").attr("register_at_fork")("after_in_child"_a =
                                                          nb::cpp_function(drop_pending_in_child));

  stream
      .def("launch", launch, "fn"_a, "reads"_a = nb::tuple(), "writes"_a = nb::tuple(),
           nb::kw_only(), "args"_a = nb::tuple(), "name"_a = nb::none(),
           "Run `fn` on the stream's thread, ordered like an op on `reads` and `writes`.\n\n"
           "The tensors must be in host memory. `fn` gets NumPy views that share their memory,\n"
           "with no copy: the reads (read-only), then the writes; and after them `args`.\n"
           "bfloat16 and float8 come as their bits, in uint16 and uint8. A view keeps its memory\n"
           "alive, but is ordered only during the call.\n\n"
           "`fn` may not submit work or wait for any; that raises DeviceError. If `fn` raises,\n"
           "so does the first wait that covers it. `launch` returns at once, unless the stream\n"
           "is full or too much memory is held only by queued work.\n\n"
           "A ctypes function or Numba cfunc runs without the GIL. It gets the tensors'\n"
           "addresses and then `args`; or with no `args`, if it takes them, the tensors' numbers\n"
           "of elements as 64-bit integers. Its `argtypes` must be set, with at most 16\n"
           "parameters, 8 of them floating. Its `restype` is None, or `c_int` for a status,\n"
           "where anything but 0 fails the work.\n\n"
           "Each of its `args` is for an integer of any width, `c_bool`, `c_float`, `c_double`\n"
           "or a pointer. An integer that does not fit raises ValueError. A pointer is an\n"
           "address, None, or whatever ctypes takes, such as `byref(x)` or bytes. Such an object\n"
           "is kept until the function has run, and the stream then takes the GIL to drop it.\n"
           "Uses of its memory are not ordered.\n\n"
           "Traces, dumps and messages show the `name`. A process keeps 65,536 different names,\n"
           "and shows later ones as the name of the call.")
      .def(
          "enqueue", enqueue, "fn"_a, "reads"_a = nb::tuple(), "writes"_a = nb::tuple(),
          "name"_a = nb::none(),
          "Call `fn(native_handle)` on the stream's thread when its turn comes; return at once.\n\n"
          "Work that `fn` queues on the handle is ordered like an op on those tensors. On CPU the\n"
          "handle is 0, and `fn` does the work itself. If it raises, so does the first wait that\n"
          "covers it.\n\n"
          "The device's context is current during the call. `fn` reaches memory through\n"
          "`data_ptr()` or `native_memory()`, and may not submit work to devhal or wait for\n"
          "any. `name` is as for `launch`.")
      .def(
          "access",
          [](const Stream& self, TensorsArg reads, TensorsArg writes, TextArg name) {
            return AccessBlock{self, regions(as_tensors("access", "reads", reads)),
                               regions(as_tensors("access", "writes", writes)),
                               as_name("access", name), nullptr};
          },
          "reads"_a = nb::tuple(), "writes"_a = nb::tuple(), "name"_a = nb::none(),
          "Order native work: `with stream.access(reads, writes) as handle:`.\n\n"
          "Work that the block queues on `handle` is ordered like an op on those tensors. On CPU\n"
          "the handle is 0: entering waits for the stream, and the block does the work itself.\n\n"
          "Entering also blocks while the stream holds work back behind a launched function or\n"
          "a copy from ordinary host memory. The work takes its place among other streams' uses\n"
          "when the block ends; until then, do not use the tensors from another thread. A block\n"
          "that ends in an exception poisons `writes`, as `DeviceError` describes. `name` is as\n"
          "for `launch`.");
}

}  // namespace devhal::python
