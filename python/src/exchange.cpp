#include "exchange.h"

#include <string>

#include "arguments.h"
#include "devhal/detail/dlpack.h"
#include "devhal/error.h"
#include "dtypes.h"
#include "interpreter.h"
#include "values.h"

namespace devhal::python {

using namespace nb::literals;
namespace dlpack = detail::dlpack;

namespace {

using PairArg = Annotated<"tuple[int, int]">;

template <class Managed>
constexpr bool kVersioned = std::is_same_v<Managed, dlpack::Versioned>;
template <class Managed>
constexpr const char* kFresh = kVersioned<Managed> ? "dltensor_versioned" : "dltensor";
template <class Managed>
constexpr const char* kUsed = kVersioned<Managed> ? "used_dltensor_versioned" : "used_dltensor";

/// A capsule that calls the deleter, unless a consumer renames it.
template <class Managed>
nb::object to_capsule(Managed* managed) {
  PyObject* capsule = PyCapsule_New(managed, kFresh<Managed>, [](PyObject* self) {
    if (PyCapsule_IsValid(self, kFresh<Managed>) == 0) return;
    const nb::error_scope pending_exception;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(self, kFresh<Managed>));
    if (unused->deleter != nullptr) unused->deleter(unused);
  });
  if (capsule == nullptr) throw nb::python_error();
  return nb::steal(capsule);
}

/// DLPack's protocol asks for BufferError where the library throws ValueError.
template <class Step>
auto or_buffer_error(Step step) {
  try {
    return step();
  } catch (const ValueError& error) {
    throw nb::buffer_error(error.what());
  }
}

std::optional<bool> as_copy(const char* call, nb::handle copy) {
  return copy.is_none() ? std::nullopt : std::optional(as_bool(call, "copy", copy));
}

dlpack::Place as_pair(const char* call, const char* argument, nb::handle value) {
  if (!PyTuple_Check(value.ptr()) || nb::len(value) != 2) {
    wrong_type(call, argument, "a pair of ints", value);
  }
  return {as_int(call, argument, value[0]), as_int(call, argument, value[1])};
}

/// A copy between the streams of two devices is complete on return, since the user is not told
/// which stream makes it.
Tensor copy_to(const Tensor& tensor, Device target) {
  if (current_stream(target) != current_stream(tensor.device())) {
    return detail::finished_copy(tensor, target);
  }
  Tensor copy = empty(tensor.shape(), tensor.dtype(), target);
  copy.copy_(tensor);
  return copy;
}

nb::object export_capsule(Tensor tensor, IntArg stream, PairArg max_version, PairArg dl_device,
                          BoolArg copy_argument) {
  constexpr const char* kCall = "__dlpack__";
  const std::optional<bool> copy = as_copy(kCall, copy_argument);
  const bool versioned =
      !max_version.is_none() && as_pair(kCall, "max_version", max_version).type >= 1;
  const Device source = tensor.device();
  const Device target = or_buffer_error([&] {
    return dlpack::export_device(dl_device.is_none() ? dlpack::place_of(source)
                                                     : as_pair(kCall, "dl_device", dl_device));
  });
  const bool moves = target != source && !(target.is_host() && source.is_host());
  if (moves && copy == false) {
    throw nb::buffer_error(("__dlpack__: the tensor is on " + source.str() +
                            ", so exporting it to " + target.str() +
                            " needs a copy; drop copy=False")
                               .c_str());
  }
  std::intptr_t handle =
      stream.is_none() ? detail::kLegacyStream : as_integer(kCall, "stream", stream);
  if (target.is_host() && !stream.is_none() && handle != detail::kNoStream) {
    throw ValueError("__dlpack__: host memory has no native stream; pass stream=None");
  }
  const bool copied = moves || copy == true;
  if (copied) {
    tensor = copy_to(tensor, target);
    // Only we know of the copy, so the consumer could not order its work after it.
    if (handle == detail::kNoStream) handle = detail::kLegacyStream;
  }
  if (!versioned) {
    const auto legacy = [&] { return dlpack::export_legacy(tensor, handle); };
    return to_capsule(tensor.is_read_only() ? or_buffer_error(legacy) : legacy());
  }
  dlpack::Versioned* managed = dlpack::export_versioned(tensor, handle);
  if (copied) managed->flags |= dlpack::kCopied;
  return to_capsule(managed);
}

/// Takes the capsule's array over, unless it cannot even be described.
template <class Managed>
detail::ForeignArray consume(nb::handle capsule) {
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), kFresh<Managed>));
  detail::ForeignArray array;
  if constexpr (kVersioned<Managed>) {
    array = dlpack::describe(*managed);
  } else {
    array = dlpack::describe(managed->array);
  }
  PyCapsule_SetName(capsule.ptr(), kUsed<Managed>);
  // As a Python object, so that the deleter has the GIL and never runs after Python has gone.
  array.owner = share(to_capsule(managed));
  return array;
}

/// With `may_move`, an array on a device that we cannot use is asked for on the host.
nb::object request_capsule(nb::handle producer, bool may_move, std::optional<bool> copy) {
  if (!nb::hasattr(producer, "__dlpack__") || !nb::hasattr(producer, "__dlpack_device__")) {
    wrong_type("from_dlpack", "x", "an array with __dlpack__ and __dlpack_device__", producer);
  }
  const dlpack::Place place =
      as_pair("from_dlpack", "__dlpack_device__()", invoke(producer.attr("__dlpack_device__")));
  nb::dict options;
  if (may_move && !dlpack::is_usable(place)) {
    const auto [type, id] = dlpack::place_of(Device());
    options["dl_device"] = nb::make_tuple(type, id);
    if (copy) options["copy"] = *copy;
  } else if (const Device device = or_buffer_error([&] { return dlpack::device_at(place); });
             !device.is_host()) {
    options["stream"] = detail::importing_handle(current_stream(device));
  }
  const nb::object method = producer.attr("__dlpack__");
  options["max_version"] = nb::make_tuple(dlpack::kMajorVersion, 0);
  try {
    return invoke_with(method, nb::tuple(), options);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  if (options.contains("dl_device")) {
    throw nb::buffer_error(("from_dlpack: the array is on DLPack's device (" +
                            std::to_string(place.type) + ", " + std::to_string(place.id) +
                            "), which devhal cannot use, and its __dlpack__ takes no dl_device; "
                            "copy it to the CPU first")
                               .c_str());
  }
  nb::del(options["max_version"]);  // A producer from before version 1.
  return invoke_with(method, nb::tuple(), options);
}

}  // namespace

Tensor import_dlpack(nb::handle producer, std::optional<Device> device, std::optional<bool> copy) {
  const Tensor* own = tensor_in(producer);
  if (own != nullptr && !copy.value_or(own->is_read_only()) &&
      device.value_or(own->device()) == own->device()) {
    return *own;
  }
  const auto import = [&] {
    const nb::object capsule = PyCapsule_CheckExact(producer.ptr())
                                   ? nb::borrow(producer)
                                   : request_capsule(producer, device.has_value(), copy);
    const bool versioned = PyCapsule_IsValid(capsule.ptr(), kFresh<dlpack::Versioned>) != 0;
    if (!versioned && PyCapsule_IsValid(capsule.ptr(), kFresh<dlpack::Legacy>) == 0) {
      throw ValueError("from_dlpack: this is not a DLPack capsule, or it has been used already");
    }
    return or_buffer_error([&] {
      return detail::import_array(
          versioned ? consume<dlpack::Versioned>(capsule) : consume<dlpack::Legacy>(capsule), copy);
    });
  };
  Tensor source = own != nullptr ? *own : import();
  const Device target = device.value_or(source.device());
  if (own == nullptr && target == source.device()) return source;
  if (copy == false) {
    throw ValueError("from_dlpack: the array is on " + source.device().str() + ", so a tensor on " +
                     target.str() + " needs a copy; drop copy=False");
  }
  // Another library may go on to overwrite its array.
  return own == nullptr ? detail::finished_copy(source, target) : copy_to(source, target);
}

namespace {

Tensor from_dlpack(Annotated<"object"> producer, DeviceArg device, BoolArg copy) {
  return import_dlpack(
      producer, device.is_none() ? std::nullopt : std::optional(as_device("from_dlpack", device)),
      as_copy("from_dlpack", copy));
}

nb::object cuda_array_interface(nb::handle self) {
  const Tensor& tensor = as<Tensor>("__cuda_array_interface__", "self", "a Tensor", self);
  if (tensor.device().type() != DeviceType::gpu) {
    throw nb::attribute_error(
        ("a tensor on " + tensor.device().str() + " has no __cuda_array_interface__").c_str());
  }
  if (!numpy_has(tensor.dtype())) {
    throw nb::attribute_error(
        ("__cuda_array_interface__ has no " + std::string(name(tensor.dtype())) + "; use DLPack")
            .c_str());
  }
  // The protocol has its consumer hold the object, and tells nothing else of the consumer's end.
  if (std::shared_ptr<void> loan = detail::export_to_legacy_stream(tensor)) {
    using Loan = std::shared_ptr<void>;
    const nb::capsule kept(new Loan(std::move(loan)),
                           [](void* own) noexcept { delete static_cast<Loan*>(own); });
    invoke(nb::module_::import_("devhal._tensor").attr("keep_loan"), self, kept);
  }
  nb::dict interface;
  interface["version"] = 3;
  interface["shape"] = to_tuple(tensor.shape());
  interface["typestr"] = storage_dtype(tensor.dtype()).attr("str");
  interface["data"] =
      nb::make_tuple(reinterpret_cast<std::uintptr_t>(tensor.data()), tensor.is_read_only());
  interface["strides"] = nb::none();
  interface["stream"] = detail::kLegacyStream;
  return interface;
}

}  // namespace

void bind_exchange(nb::module_& module, nb::class_<Tensor>& tensor) {
  tensor
      .def(
          "__dlpack__",
          [](const Tensor& self, IntArg stream, PairArg version, PairArg device, BoolArg copy) {
            return Returned<"typing.Any">{export_capsule(self, stream, version, device, copy)};
          },
          nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(),
          "dl_device"_a = nb::none(), "copy"_a = nb::none(),
          "Share the memory through DLPack, with no copy unless one is asked for.\n\n"
          "On a GPU, `stream` waits for all queued uses. For host memory, this call does.\n"
          "On OpenCL, `stream` is a `cl_command_queue`; without one, this call waits.\n\n"
          "On CUDA, a `stream` of None, 1 or 2 is the legacy default stream, with which\n"
          "per-thread default streams are ordered. When the consumer lets go, that counts as a\n"
          "write on `stream`, which need not exist any more. With `stream=-1`, nothing waits\n"
          "and nothing is ordered. Exporting what failed work should have written raises\n"
          "DeviceError.\n\n"
          "`dl_device` and `copy` make copies. All host memory is DLPack's device (1, 0), and a\n"
          "`dl_device` that devhal cannot give exactly raises BufferError.\n\n"
          "The export of a read-only tensor is read-only and counts as a read. DLPack before\n"
          "version 1 cannot say so, and gets BufferError.")
      .def(
          "__dlpack_device__",
          [](const Tensor& self) {
            const auto [type, id] =
                or_buffer_error([&] { return dlpack::place_of(self.device()); });
            return Returned<"tuple[int, int]">{nb::make_tuple(type, id)};
          },
          "DLPack's device type and id.")
      .def_prop_ro(
          "__cuda_array_interface__",
          [](nb::handle_t<Tensor> self) {
            return Returned<"dict[str, typing.Any]">{cuda_array_interface(self)};
          },
          "Share a GPU's memory, with no copy. CUDA's default stream waits for all queued uses.\n\n"
          "This is version 3 of the protocol, which has no bfloat16 or float8. It does not tell\n"
          "when the consumer is done, so the tensor's free counts as a use on that stream.");
  module.def(
      "from_dlpack", from_dlpack, "x"_a.none(), nb::kw_only(), "device"_a = nb::none(),
      "copy"_a = nb::none(),
      "A tensor that shares the memory of another library's array, and keeps it alive.\n\n"
      "It copies if the array is strided, misaligned, read-only or not on `device`; after a\n"
      "copy, the array is free on return. `copy=True` always copies. `copy=False` never\n"
      "does: a read-only array gives a read-only tensor, a strided or misaligned one raises\n"
      "BufferError, and one on another device raises ValueError. With `device`, an array on\n"
      "a device that devhal cannot use is asked for on the host.\n\n"
      "On CUDA the producer is given the current stream, and other streams wait for that\n"
      "one. An import of memory that devhal exported is a view of the original tensor, on\n"
      "that tensor's device.\n\n"
      "If queued work still uses the array when its last tensor goes, a background thread\n"
      "releases it soon after that work. This call waits if too much memory is held in that\n"
      "way.");
}

}  // namespace devhal::python
