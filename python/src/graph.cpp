#include "graph.h"

#include <nanobind/stl/optional.h>

#include <map>
#include <vector>

#include "arguments.h"
#include "devhal/error.h"
#include "devhal/graph.h"
#include "interpreter.h"

namespace devhal::python {

using namespace nb::literals;

namespace {

constinit thread_local bool collecting = false;

/// A finalizer that the collector happens to run during a capture is no part of it.
void watch_collector() {
  static bool watching = false;
  if (watching) return;
  nb::module_::import_("gc")
      .attr("callbacks")
      .attr("append")(nb::cpp_function([](const nb::str& phase, nb::handle /*info*/) {
        collecting = phase.equal(nb::str("start"));
      }));
  watching = true;
}

struct GraphObject;

/// By task. Only under the GIL.
std::map<std::uintptr_t, GraphObject*>& open_graphs() {
  static auto* const graphs = new std::map<std::uintptr_t, GraphObject*>;
  return *graphs;
}

struct GraphObject {
  GraphObject() = default;
  ~GraphObject() { close(); }
  GraphObject(const GraphObject&) = delete;
  GraphObject& operator=(const GraphObject&) = delete;

  void close() {
    std::erase_if(open_graphs(), [this](const auto& entry) { return entry.second == this; });
  }

  nb::object context;  ///< Of the task that captures, so that no other task gets its number.
  Graph graph;
  std::vector<PyObject*> captured;  ///< The graph's functions own these.
};

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  if (!nb::inst_ready(self)) return 0;
  const GraphObject& object = *nb::inst_ptr<GraphObject>(self);
  if (!detail::owns_its_functions(object.graph)) return 0;
  for (PyObject* each : object.captured) Py_VISIT(each);
  return 0;
}

Returned<"Graph"> enter(nb::handle_t<GraphObject> self) {
  GraphObject& object = as<GraphObject>("with", "self", "a Graph", self);
  watch_collector();
  object.graph.begin_capture();
  object.captured.clear();
  object.context = nb::borrow(PyThreadState_Get()->context);
  open_graphs()[running_task()] = &object;
  return nb::borrow(self);
}

void leave(GraphObject& self, const nb::args& exception) {
  self.close();
  const nb::object context = std::move(self.context);
  const bool failed = !exception.empty() && !exception[0].is_none();
  failed ? self.graph.cancel_capture() : self.graph.end_capture();
}

}  // namespace

std::uintptr_t running_task() noexcept {
  constexpr std::uintptr_t kCollector = 1;
  if (collecting) return kCollector;
  const PyThreadState* thread = Py_IsInitialized() != 0 ? PyGILState_GetThisThreadState() : nullptr;
  if (thread == nullptr) return 0;
  // Each task runs in a context of its own. A thread gets one only when it first needs it.
  if (thread->context == nullptr && holds_gil()) Py_XDECREF(PyContext_CopyCurrent());
  return reinterpret_cast<std::uintptr_t>(thread->context);
}

void note_captured(std::initializer_list<PyObject*> objects) {
  const auto open = open_graphs().find(running_task());
  if (open == open_graphs().end()) return;  // The capture is a C++ extension's.
  open->second->captured.insert(open->second->captured.end(), objects);
}

void bind_graph(nb::module_& module) {
  static const std::array<PyType_Slot, 2> slots{
      {{Py_tp_traverse, reinterpret_cast<void*>(traverse)}, {0, nullptr}}};
  nb::class_<GraphObject>(
      module, "Graph", nb::type_slots(slots.data()), nb::is_weak_referenceable(),
      "Work that is recorded once, and then replayed as one piece.\n\n"
      "    with Graph() as graph:\n"
      "        y = step(x)  # Recorded, not run.\n"
      "    x.copy_(batch)\n"
      "    graph.replay()   # Overwrites y.\n\n"
      "The graph keeps alive all that it uses.\n\n"
      "A capture belongs to the thread or asyncio task that began it. Other threads and\n"
      "tasks, even those started in the block, run their work as usual. So do finalizers\n"
      "that the garbage collector calls, and a forked child, in which the block's end\n"
      "raises.\n\n"
      "`Tensor(data)` in the block copies once, so a change in place lasts from one replay\n"
      "to the next; `zeros` and `full` begin afresh. Copies to and from the host are an\n"
      "accelerator's work, but a cast or a broadcast into host memory is the CPU's. An\n"
      "event recorded in the block has no meaning outside it, where a wait for it raises.")
      .def(nb::init<>(), "Make a graph that has captured nothing yet.")
      .def("__enter__", enter, "Record this thread's or task's work, in place of running it.")
      .def("__exit__", leave, "exception"_a, "End the capture. An exception cancels it.")
      .def(
          "replay",
          [](const GraphObject& self, Annotated<"Stream"> stream) {
            if (stream.is_none()) return self.graph.replay();
            self.graph.replay(as<Stream>("replay", "stream", "a Stream", stream));
          },
          "stream"_a = nb::none(),
          "Queue all the work on `stream`, or else on the current stream of the graph's device.\n\n"
          "Any thread may call it. A failure in a step poisons what that step should have\n"
          "written, and skips only the steps that read those bytes. The race checker and traces\n"
          "see a replay as one piece of work.")
      .def_prop_ro(
          "nbytes", [](const GraphObject& self) { return self.graph.nbytes(); },
          "The size of the one block that holds its temporaries.\n\n"
          "The memory statistics count that block, and dropping the graph frees it without\n"
          "waiting. A tensor keeps its own memory instead if it is still held when the capture\n"
          "ends, its address was taken, or a launched or enqueued function uses it. During the\n"
          "capture, temporaries take about as much memory as in a direct run.")
      .def_prop_ro(
          "device", [](const GraphObject& self) { return self.graph.device(); },
          "Where its work runs, or None if it has none.")
      .def(
          "__reduce__",
          [](const GraphObject& /*self*/) {
            throw TypeError(
                "cannot pickle or copy a Graph, which holds addresses; capture another where it is "
                "needed");
          },
          "Refuse to be pickled.");
}

}  // namespace devhal::python
