#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include "devhal/error.h"
#include "interpreter.h"
#include "launch.h"
#include "selection.h"

namespace devhal::python {

using namespace nb::literals;

namespace {

using StreamArg = Annotated<"Stream">;
using EventArg = Annotated<"Event">;

Stream stream_or_current(const char* call, nb::handle stream) {
  return stream.is_none() ? current_stream() : as<Stream>(call, "stream", "a Stream", stream);
}

Stream construct(nb::handle priority, nb::handle device, nb::handle name, nb::handle id,
                 nb::handle other) {
  StreamOptions options{as_int("Stream", "priority", priority)};
  if (!name.is_none()) options.name = as_text("Stream", "name", name);
  const Device target = as_device("Stream", device);
  if (!other.is_none()) {
    const Stream& wrapped = as<Stream>("Stream", "stream", "a Stream", other);
    if (options.priority != 0 || !name.is_none() || !id.is_none() ||
        (!device.is_none() && target != wrapped.device())) {
      throw ValueError("Stream: stream= wraps a stream as it is, so give no other argument");
    }
    return wrapped;
  }
  if (id.is_none()) return Stream(target, std::move(options));
  const std::int64_t number = as_integer("Stream", "stream_id", id);
  if (number < 0) throw ValueError("Stream: stream_id cannot be negative");
  return Stream::from_id(static_cast<std::uint64_t>(number), target);
}

Stream from_native(Annotated<"object"> handle, DeviceArg device) {
  nb::object number = nb::borrow(handle);
  if (nb::hasattr(handle, "__cuda_stream__")) {
    const nb::object protocol = handle.attr("__cuda_stream__");
    number = (PyCallable_Check(protocol.ptr()) != 0 ? protocol() : protocol)[1];
  }
  const std::int64_t value = as_integer("from_native", "handle", number);
  if (value < 0) throw ValueError("from_native: the handle cannot be negative");
  return Stream::from_native(static_cast<std::uintptr_t>(value), as_device("from_native", device));
}

/// A new object of the same class, for the same stream or event.
template <class T>
Returned<"typing.Self"> duplicate(nb::handle self, nb::handle memo) {
  const T& value = as<T>("copy", "self", "initialised", self);
  const nb::object twin = nb::inst_alloc(self.type());
  new (nb::inst_ptr<T>(twin)) T(value);
  nb::inst_mark_ready(twin);
  return invoke(nb::module_::import_("devhal._pickle").attr("copy_state"), self, twin, memo);
}

/// What streams and events both do.
template <class T>
void bind_protocols(nb::class_<T>& type) {
  type.def(
          "__await__",
          [](const T& self)->Returned<"collections.abc.Generator[object, None, None]"> {
            const nb::object completion =
                nb::cast(new detail::Completion(self), nb::rv_policy::take_ownership);
            return invoke(nb::module_::import_("devhal._await").attr("wait"), completion);
          },
          "Like `synchronize`, but lets asyncio run other tasks. Cancelling ends only the wait.\n\n"
          "One background thread serves all waiters. It sleeps while CPU streams work, and\n"
          "polls an accelerator every 0.2 ms.")
      .def(
          "__copy__", [](nb::handle_t<T> self) { return duplicate<T>(self, nb::none()); },
          "Another object for the same one, with the same attributes.")
      .def(
          "__deepcopy__",
          [](nb::handle_t<T> self, nb::handle memo) { return duplicate<T>(self, memo); }, "memo"_a,
          "Another object for the same one, with copies of the attributes.")
      .def(
          "__reduce__",
          [](nb::handle_t<T> self) {
            throw TypeError(nb::str("cannot pickle a {}, which has meaning only in its own "
                                    "process; make a new one where it is needed")
                                .format(self.type().attr("__name__"))
                                .c_str());
          },
          "Refuse to be pickled.");
}

void bind_completion(nb::module_& module) {
  using detail::Completion;
  nb::class_<Completion>(module, "Completion", "A `synchronize` in two halves, for `await`.")
      .def("ready", &Completion::ready, "Whether the work is complete.")
      .def(
          "notify",
          [](Completion& self, Annotated<"collections.abc.Callable[[], object]"> wake) {
            self.notify([kept = share(nb::borrow(wake))]() mutable {
              with_gil([&] {
                const SharedObject function = std::move(kept);
                try {
                  invoke(function.get());
                } catch (nb::python_error& error) {
                  error.discard_as_unraisable(function.get());
                }
              });
            });
          },
          "wake"_a, "Have a background thread call `wake` once the work is complete.")
      .def("cancel", &Completion::cancel, "Forget `wake`.")
      .def("finish", &Completion::finish, "Raise what `synchronize` would.");
}

void bind_event(nb::class_<Event>& event) {
  event
      .def(
          "__init__",
          [](Event* self, BoolArg timing, BoolArg blocking) {
            new (self) Event({as_bool("Event", "enable_timing", timing),
                              as_bool("Event", "blocking", blocking)});
          },
          "enable_timing"_a = false, "blocking"_a = false,
          "Make an event that has not been recorded.\n\n"
          "With `enable_timing`, it takes the time when its stream reaches it. With `blocking`,\n"
          "`synchronize` sleeps at once. Other waits first spin, for 0.1 ms on CPU and 20 ms on\n"
          "an accelerator (2 ms if that computes on the host's cores).")
      .def(
          "record",
          [](Event& self, StreamArg stream) { self.record(stream_or_current("record", stream)); },
          "stream"_a = nb::none(),
          "Mark the end of the work queued so far on a stream, or on the current one.\n\n"
          "An event can be recorded again on the same device. A wait takes the latest record at\n"
          "the time of the call.")
      .def(
          "wait",
          [](const Event& self, StreamArg stream) { self.wait(stream_or_current("wait", stream)); },
          "stream"_a = nb::none(),
          "Make a stream's later work run after the latest record. The host does not wait.")
      .def("query", &Event::query, "Whether the work before the latest record is complete.")
      .def_prop_ro("device", &Event::device, "Where it was recorded, or None if it never was.")
      .def(
          "synchronize",
          [](const Event& self, TimeoutArg timeout) {
            self.synchronize(as_timeout("synchronize", timeout));
          },
          "timeout"_a = nb::none(),
          "Wait for the work before the latest record.\n\n"
          "Raise DeviceError if some failed, or TimeoutError after `timeout` seconds.")
      .def(
          "elapsed_time",
          [](const Event& self, EventArg end) {
            return self.elapsed_time(as<Event>("elapsed_time", "end_event", "an Event", end));
          },
          "end_event"_a,
          "Milliseconds from this event to `end_event`; negative if that came first.\n\n"
          "Both must be timed and complete, or it raises DeviceError. They may be on different\n"
          "streams of one device.")
      .def("__repr__", [](const Event& self) {
        return nb::str("Event(enable_timing={:d}, blocking:{:d}, is_created:{:d})")
            .format(self.options().enable_timing, self.options().blocking, self.recorded());
      });
}

void bind_identity(nb::class_<Stream>& stream) {
  stream.def_prop_ro("id", &Stream::id, "Unique on its device. The default stream's is 0.")
      .def("stream_id", &Stream::id, "MindSpore's name for `id`.")
      .def_prop_ro("device", &Stream::device, "Where its work runs.")
      .def_prop_ro(
          "device_name", [](const Stream& self) { return self.device().target(); },
          "The device's target, such as 'CPU'.")
      .def_prop_ro(
          "device_id", [](const Stream& self) { return self.device().id(); }, "The device's id.")
      .def_prop_ro("priority", &Stream::priority, "A lower number is more urgent.")
      .def_static(
          "priority_range",
          [](DeviceArg device) {
            return Stream::priority_range(as_device("priority_range", device));
          },
          "device"_a = nb::none(),
          "The least and the most urgent priority that a device tells apart.")
      .def_prop_ro("name", &Stream::name, "The name that messages use, or ''.")
      .def(
          "__eq__",
          [](const Stream& self, nb::handle other) {
            return nb::isinstance<Stream>(other) && self == nb::cast<const Stream&>(other);
          },
          "other"_a.none(), "Whether both are the same stream.")
      .def("__hash__",
           [](const Stream& self) {
             return nb::hash(nb::make_tuple(self.id(), self.device().id()));
           })
      .def("__repr__", [](const Stream& self) {
        return nb::str("Stream(device_name={}, device_id:{}, stream id:{})")
            .format(self.device().target(), self.device().id(), self.id());
      });
}

void bind_native(nb::class_<Stream>& stream) {
  stream
      .def_prop_ro("native_handle", &Stream::native_handle,
                   "The vendor's handle, once it has been given all queued work. 0 on CPU.")
      .def("stream_ptr", &Stream::native_handle, "MindSpore's name for `native_handle`.")
      .def(
          "device_stream", [](const Stream& self)->Returned<"object"> {
            void* const handle = reinterpret_cast<void*>(self.native_handle());
            return handle != nullptr ? nb::object(nb::capsule(handle)) : nb::none();
          },
          "`native_handle` in a capsule, as MindSpore gives it. None on CPU.")
      .def_static("from_native", from_native, "handle"_a, "device"_a = nb::none(),
                  "Wrap a vendor's stream: its handle, or an object with `__cuda_stream__`.\n\n"
                  "The owner must keep it alive for as long as work is queued through the wrapper.")
      .def(
          "__cuda_stream__",
          [](const Stream& self) {
            if (self.device().type() != DeviceType::gpu) {
              throw TypeError("a stream of " + self.device().str() + " is not a CUDA stream");
            }
            return std::pair(0, self.native_handle());
          },
          "The protocol's version, and the native handle.");
}

void bind_ordering(nb::class_<Stream>& stream) {
  stream.def("query", &Stream::query, "Whether all queued work is complete. It reports no failure.")
      .def(
          "synchronize",
          [](const Stream& self, TimeoutArg timeout) {
            self.synchronize(as_timeout("synchronize", timeout));
          },
          "timeout"_a = nb::none(),
          "Wait for all queued work.\n\n"
          "Raise DeviceError if some failed, or TimeoutError after `timeout` seconds. After a\n"
          "timeout or Ctrl-C the work goes on, and the wait can be repeated.")
      .def(
          "record_event",
          [](const Stream& self, EventArg event) {
            if (event.is_none()) return Returned<"Event">{nb::cast(self.record_event())};
            as<Event>("record_event", "event", "an Event", event).record(self);
            return Returned<"Event">{nb::borrow(event)};
          },
          "event"_a = nb::none(), "Record an event, or a new untimed one, and return it.")
      .def(
          "wait_event",
          [](const Stream& self, EventArg event) {
            self.wait_event(as<Event>("wait_event", "event", "an Event", event));
          },
          "event"_a, "Make later work run after the event's latest record.")
      .def(
          "wait_stream",
          [](const Stream& self, StreamArg other) {
            self.wait_stream(as<Stream>("wait_stream", "stream", "a Stream", other));
          },
          "stream"_a, "Make later work run after all that is queued on another stream so far.")
      .def(
          "__enter__",
          [](nb::handle_t<Stream> self) {
            const Stream& chosen = as<Stream>("with", "self", "a Stream", self);
            enter_block(self, chosen.device(), &chosen);
            return self;
          },
          "Select the stream and its device, for this thread or task.")
      .def("__exit__", leave_block, "exception"_a, "End the choice. Any thread or task may.");
}

}  // namespace

void bind_streams(nb::module_& module) {
  nb::class_<Event> event(module, "Event", nb::dynamic_attr(), nb::is_weak_referenceable(),
                          "A place in a stream, to wait for or to time.\n\n"
                          "An event that was never recorded is complete.\n\n"
                          "A copy, shallow or deep, is the same event. It cannot be pickled.");
  nb::class_<Stream> stream(
      module, "Stream", nb::dynamic_attr(), nb::is_weak_referenceable(),
      "A queue of work on one device, run in order.\n\n"
      "`with stream:` selects it and its device, for this thread or task.\n\n"
      "A task that starts inside the block keeps that choice, even after the block ends.\n"
      "Leaving never raises, and may happen out of order. Leaving from another thread or\n"
      "task ends the choice for every task that has it. A generator has no context of its\n"
      "own, so a block around a `yield` also applies to the caller, and does not follow the\n"
      "generator to another thread.\n\n"
      "The stream's thread starts when it is first needed, and uses no CPU while idle. A\n"
      "very small built-in op runs on the caller's thread instead if the stream is idle and\n"
      "its inputs are ready, since waking a thread costs more. Dropping a stream does not\n"
      "wait: its work still runs, and then its thread ends.\n\n"
      "A copy, shallow or deep, is the same stream. It cannot be pickled.");
  bind_completion(module);
  bind_event(event);
  bind_protocols(event);
  bind_protocols(stream);
  stream.def(
      "__init__",
      [](Stream* self, IntArg priority, DeviceArg device, TextArg name, IntArg id,
         StreamArg other) { new (self) Stream(construct(priority, device, name, id, other)); },
      "priority"_a = 0, nb::kw_only(), "device"_a = nb::none(), "name"_a = nb::none(),
      "stream_id"_a = nb::none(), "stream"_a = nb::none(),
      "Make a stream on `device`, or else on the current device.\n\n"
      "A lower priority number is more urgent. Errors, timeouts and the stream's thread\n"
      "carry the `name`. `stream_id` or `stream` wraps an existing stream instead.");
  bind_identity(stream);
  bind_native(stream);
  bind_ordering(stream);
  bind_launch(module, stream);

  module.def("current_stream", &current_stream);
  module.def("default_stream", &default_stream);
  module.def("set_current_stream", select_stream);
  module.def("enter_block", [](nb::handle owner, const Stream& chosen) {
    enter_block(owner, chosen.device(), &chosen);
  });
  module.def("leave_block", leave_block);
  module.def(
      "synchronize",
      [](Device device, TimeoutArg timeout) {
        synchronize(device, as_timeout("synchronize", timeout));
      },
      "device"_a, "timeout"_a.none());
}

}  // namespace devhal::python
