#include "c_function.h"

#include <cstring>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "devhal/error.h"
#include "interpreter.h"

namespace devhal::python {
namespace {

bool is_ctypes_function(nb::handle value) {
  for (const PyTypeObject* type = Py_TYPE(value.ptr()); type != nullptr; type = type->tp_base) {
    if (std::string_view(type->tp_name) == "_ctypes.CFuncPtr") return true;
  }
  return false;
}

/// The ctypes function that this is or has, or null.
nb::object pointer_of(nb::handle callable) {
  if (is_ctypes_function(callable)) return nb::borrow(callable);
  if (std::string_view(Py_TYPE(callable.ptr())->tp_name) != "CFunc") return {};
  const nb::object inner = nb::getattr(callable, "ctypes", nb::none());
  return is_ctypes_function(inner) ? inner : nb::object();
}

char letter_of(nb::handle type, nb::handle ctypes) {
  if (!PyType_Check(type.ptr())) return 0;
  for (const char* base : {"_Pointer", "_CFuncPtr", "Array"}) {
    if (PyObject_IsSubclass(type.ptr(), ctypes.attr(base).ptr()) == 1) return 'P';
  }
  const nb::object code = nb::getattr(type, "_type_", nb::none());
  const char letter = nb::isinstance<nb::str>(code) ? nb::str(code).c_str()[0] : '\0';
  return letter == 'z' || letter == 'Z' ? 'P' : letter;
}

std::shared_ptr<const CFunction> read(nb::handle callable, const nb::object& pointer) {
  const nb::object ctypes = nb::module_::import_("ctypes");
  CFunction function{nb::borrow(callable),    pointer, pointer.attr("argtypes"),
                     pointer.attr("restype"), "",      attribute_text(callable, "__name__")};
  if (!function.restype.is_none() && letter_of(function.restype, ctypes) != 'i') {
    throw TypeError("launch: a C function's restype must be None, or c_int for a status");
  }
  if (nb::bool_(pointer.attr("_flags_") & ctypes.attr("_FUNCFLAG_PYTHONAPI"))) {
    throw TypeError("launch: this C function needs the GIL; call it from a Python function");
  }
  if (!function.argtypes.is_none()) {
    for (const nb::handle type : function.argtypes) function.letters += letter_of(type, ctypes);
  }
  return std::make_shared<const CFunction>(std::move(function));
}

bool is_up_to_date(const CFunction& function) {
  static const nb::handle argtypes = PyUnicode_InternFromString("argtypes");
  static const nb::handle restype = PyUnicode_InternFromString("restype");
  return nb::getattr(function.pointer, argtypes).is(function.argtypes) &&
         nb::getattr(function.pointer, restype).is(function.restype);
}

}  // namespace

std::uintptr_t CFunction::address() const {
  Py_buffer view;
  if (PyObject_GetBuffer(pointer.ptr(), &view, PyBUF_SIMPLE) != 0) throw nb::python_error();
  std::uintptr_t address = 0;
  std::memcpy(&address, view.buf, sizeof address);
  PyBuffer_Release(&view);
  return address;
}

std::shared_ptr<const CFunction> as_c_function(nb::handle callable) {
  using Table = std::unordered_multimap<PyObject*, std::shared_ptr<const CFunction>>;
  static Table& table = *new Table;
  static std::size_t sweep_at = 0;
  if (PyFunction_Check(callable.ptr())) return nullptr;
  for (auto [entry, end] = table.equal_range(callable.ptr()); entry != end; ++entry) {
    if (is_up_to_date(*entry->second)) return entry->second;
  }
  const nb::object pointer = pointer_of(callable);
  if (!pointer) return nullptr;
  const std::shared_ptr<const CFunction> function = read(callable, pointer);
  std::vector<std::shared_ptr<const CFunction>> unused;  // Dropped last: finalizers may launch.
  if (table.size() >= sweep_at) {
    constexpr std::size_t kLeastKept = 32;
    std::erase_if(table, [&](const Table::value_type& entry) {
      if (entry.second.use_count() > 1) return false;
      unused.push_back(entry.second);
      return true;
    });
    sweep_at = 2 * table.size() + kLeastKept;
  }
  table.emplace(callable.ptr(), function);
  return function;
}

}  // namespace devhal::python
