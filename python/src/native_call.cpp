#include "native_call.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <tuple>

#include "devhal/error.h"
#include "interpreter.h"

namespace devhal::python {
namespace {

constexpr std::size_t kMostArguments = 16;
using Word = std::uintptr_t;

struct NativeCall {
  /// Every supported ABI passes pointers and integers alike, and lets the callee ignore extra ones.
  void operator()() const {
    const int status = or_sleep([this] {
      return std::apply(
          [this](auto... words) {
            return reinterpret_cast<int (*)(decltype(words)...)>(address)(words...);
          },
          arguments);
    });
    if (has_status && status != 0) {
      throw DeviceError("the C function returned the status " + std::to_string(status));
    }
  }

  Word address;
  bool has_status;
  std::array<Word, kMostArguments> arguments;
  SharedObject function;
};

/// A reference that a stream can drop without the GIL, because it is never the last one.
SharedObject keep(nb::handle function) {
  static auto& kept = *new std::vector<SharedObject>;
  const auto found = std::ranges::find(kept, function.ptr(), &SharedObject::get);
  if (found != kept.end()) return *found;
  const auto in_use = [](const SharedObject& old) { return old.use_count() > 1; };
  const auto first_unused = std::partition(kept.begin(), kept.end(), in_use);
  const std::vector<SharedObject> unused(first_unused, kept.end());  // Finalizers may launch.
  kept.erase(first_unused, kept.end());
  return kept.emplace_back(share(nb::borrow(function)));
}

/// The ctypes function that this is or has, or null.
nb::object as_ctypes(nb::handle function) {
  const auto is_ctypes = [](nb::handle value) {
    const nb::handle bases = Py_TYPE(value.ptr())->tp_mro;
    for (const nb::handle base : nb::borrow<nb::tuple>(bases)) {
      const std::string_view name = reinterpret_cast<PyTypeObject*>(base.ptr())->tp_name;
      if (name == "_ctypes.CFuncPtr") return true;
    }
    return false;
  };
  if (is_ctypes(function)) return nb::borrow(function);
  if (std::string_view(Py_TYPE(function.ptr())->tp_name) != "CFunc") return {};
  const nb::object inner = nb::getattr(function, "ctypes", nb::none());
  return is_ctypes(inner) ? inner : nb::object();
}

/// The `struct` letter of a ctypes type: 'P' for any pointer, '?' for a structure.
char letter_of(nb::handle type, nb::handle ctypes) {
  if (!PyType_Check(type.ptr())) return '?';
  if (PyObject_IsSubclass(type.ptr(), ctypes.attr("_Pointer").ptr()) == 1) return 'P';
  const nb::object code = nb::getattr(type, "_type_", nb::none());
  const char letter = nb::isinstance<nb::str>(code) ? nb::str(code).c_str()[0] : '?';
  return letter == 'z' ? 'P' : letter;
}

bool fits(nb::handle argtypes, std::size_t tensors, nb::handle ctypes) {
  if (argtypes.is_none()) return false;
  std::size_t count = 0;
  for (const nb::handle type : argtypes) {
    const std::string_view allowed = count++ < tensors ? "P" : "lLqQ";
    if (allowed.find(letter_of(type, ctypes)) == std::string_view::npos) return false;
  }
  return tensors <= count && count <= std::min(2 * tensors, kMostArguments);
}

}  // namespace

std::function<void()> native_call(nb::handle function, const std::vector<Tensor>& reads,
                                  const std::vector<Tensor>& writes) {
  const nb::object pointer = as_ctypes(function);
  if (!pointer) return nullptr;
  const nb::object ctypes = nb::module_::import_("ctypes");
  const std::size_t count = reads.size() + writes.size();
  const nb::object argtypes = pointer.attr("argtypes");
  if (!fits(argtypes, count, ctypes)) {
    throw TypeError(nb::str("launch: a C function takes a pointer for each of the {} tensors, then "
                            "up to as many 64-bit sizes, {} arguments at most; its argtypes are {}")
                        .format(count, kMostArguments, argtypes)
                        .c_str());
  }
  const nb::object restype = pointer.attr("restype");
  if (!restype.is_none() && letter_of(restype, ctypes) != 'i') {
    throw TypeError("launch: a C function's restype must be None, or c_int for a status");
  }
  if (nb::bool_(pointer.attr("_flags_") & ctypes.attr("_FUNCFLAG_PYTHONAPI"))) {
    throw TypeError("launch: this C function needs the GIL; call it from a Python function");
  }
  const nb::object address =
      invoke(ctypes.attr("cast"), pointer, ctypes.attr("c_void_p")).attr("value");
  if (address.is_none()) throw ValueError("launch: the C function pointer is null");

  NativeCall call{nb::cast<Word>(address), !restype.is_none(), {}, keep(function)};
  for (std::size_t i = 0; i < count; ++i) {
    const Tensor& tensor = i < reads.size() ? reads[i] : writes[i - reads.size()];
    call.arguments[i] = reinterpret_cast<Word>(tensor.data());
    if (count + i < kMostArguments) call.arguments[count + i] = static_cast<Word>(tensor.size());
  }
  return call;
}

}  // namespace devhal::python
