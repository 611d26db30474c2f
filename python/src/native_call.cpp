#include "native_call.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string>
#include <string_view>
#include <tuple>

#include "devhal/error.h"
#include "interpreter.h"

namespace devhal::python {
namespace {

constexpr std::size_t kMostArguments = 16, kMostReals = 8;
using Word = std::uintptr_t;

struct NativeCall {
  /// Every supported ABI passes pointers and integers alike, has registers of their own for the
  /// first eight reals, and lets the callee ignore extra arguments.
  void operator()() const {
    if (!name.empty() && detail::is_tracing()) detail::name_running_function(name);
    const int status = or_sleep([this] {
      return std::apply(
          [this](auto... values) {
            return reinterpret_cast<int (*)(decltype(values)...)>(address)(values...);
          },
          std::tuple_cat(words, reals));
    });
    if (has_status && status != 0) {
      throw DeviceError("the C function " + name + (name.empty() ? "" : " ") +
                        "returned the status " + std::to_string(status));
    }
  }

  Word address;
  bool has_status;
  SharedObject function;
  std::string name{};
  std::array<Word, kMostArguments> words{};
  std::array<double, kMostReals> reals{};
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

/// The `struct` letter of a ctypes type: 'P' for any pointer, 0 for a structure.
char letter_of(nb::handle type, nb::handle ctypes) {
  if (!PyType_Check(type.ptr())) return 0;
  if (PyObject_IsSubclass(type.ptr(), ctypes.attr("_Pointer").ptr()) == 1) return 'P';
  const nb::object code = nb::getattr(type, "_type_", nb::none());
  const char letter = nb::isinstance<nb::str>(code) ? nb::str(code).c_str()[0] : '\0';
  return letter == 'z' ? 'P' : letter;
}

bool among(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}

bool fits(nb::handle argtypes, std::size_t tensors, std::size_t args, nb::handle ctypes) {
  if (argtypes.is_none()) return false;
  std::size_t count = 0, reals = 0;
  for (const nb::handle type : argtypes) {
    const char letter = letter_of(type, ctypes);
    if (!among(letter, count++ < tensors ? "P" : args == 0 ? "lLqQ" : "?bBhHiIlLqQfd"))
      return false;
    reals += among(letter, "fd") ? 1 : 0;
  }
  return tensors + args <= count && count <= tensors + (args == 0 ? tensors : args) &&
         count <= kMostArguments && reals <= kMostReals;
}

/// What a register holds to pass `value` as a ctypes number.
Word bits_of(nb::handle value, nb::handle type, char letter, std::size_t index) {
  const auto complaint = [&](const char* fault) {
    return nb::str("launch: args[{}] is {!r}, which {} the function's {}")
        .format(index, value, fault, type.attr("__name__"));
  };
  if (among(letter, "fd")) {
    const double real = PyFloat_AsDouble(value.ptr());
    if (PyErr_Occurred() != nullptr) {
      PyErr_Clear();
      throw TypeError(complaint("does not convert to").c_str());
    }
    return letter == 'd' ? std::bit_cast<Word>(real)
                         : std::bit_cast<std::uint32_t>(static_cast<float>(real));
  }
  const nb::object integer = nb::steal(PyNumber_Index(value.ptr()));
  if (!integer) {
    PyErr_Clear();
    throw TypeError(complaint("does not convert to").c_str());
  }
  // ctypes would drop the high bits without a word.
  if (!invoke(type, integer).attr("value").equal(integer)) {
    throw ValueError(complaint("is out of the range of").c_str());
  }
  return PyLong_AsUnsignedLongLongMask(integer.ptr());
}

}  // namespace

std::function<void()> native_call(nb::handle function, const std::vector<Tensor>& reads,
                                  const std::vector<Tensor>& writes, const nb::tuple& args) {
  const nb::object pointer = as_ctypes(function);
  if (!pointer) return nullptr;
  const nb::object ctypes = nb::module_::import_("ctypes");
  const std::size_t count = reads.size() + writes.size();
  const nb::object argtypes = pointer.attr("argtypes");
  if (!fits(argtypes, count, args.size(), ctypes)) {
    const nb::str rest =
        args.empty() ? nb::str("up to as many 64-bit sizes (or the numbers in args)")
                     : nb::str("a number for each of the {} args (up to {} of them floating)")
                           .format(args.size(), kMostReals);
    throw TypeError(nb::str("launch: a C function takes a pointer for each of the {} tensors, then "
                            "{}, {} arguments at most; its argtypes are {}")
                        .format(count, rest, kMostArguments, argtypes)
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

  NativeCall call{nb::cast<Word>(address), !restype.is_none(), keep(function)};
  if (call.has_status || detail::is_tracing()) call.name = attribute_text(function, "__name__");
  for (std::size_t i = 0; i < count; ++i) {
    const Tensor& tensor = i < reads.size() ? reads[i] : writes[i - reads.size()];
    call.words[i] = reinterpret_cast<Word>(tensor.data());
    if (count + i < kMostArguments) call.words[count + i] = static_cast<Word>(tensor.size());
  }
  for (std::size_t i = 0, words = count, reals = 0; i < args.size(); ++i) {
    const nb::object type = argtypes[count + i];
    const char letter = letter_of(type, ctypes);
    const Word bits = bits_of(args[i], type, letter, i);
    if (among(letter, "fd")) {
      call.reals[reals++] = std::bit_cast<double>(bits);
    } else {
      call.words[words++] = bits;
    }
  }
  return call;
}

}  // namespace devhal::python
