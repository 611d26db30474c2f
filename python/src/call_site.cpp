#include "call_site.h"

#include <Python.h>
#include <frameobject.h>

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <string_view>

#include "bindings.h"
#include "devhal/detail/frontend.h"
#include "text.h"

namespace devhal::python {
namespace {

/// A code object and an instruction in it.
using Place = std::pair<PyObject*, int>;

using detail::kLibrarySite;

/// Packages whose lines are not the user's.
constexpr std::array<std::string_view, 5> kLibraries{"devhal", "numpy", "torch", "cupy", "cupyx"};
constexpr std::size_t kMostPlaces = std::size_t{1} << 16;
/// How many frames of libraries are passed in search of a line's callers. Each costs time.
constexpr int kMostLibraryCallers = 4;

/// Made by the first range that is recorded.
PyObject* range_variable = nullptr;

/// By its file, since a user's module may have the name of a standard one.
bool is_standard(std::string_view file) {
  // Nothing is imported here, as that could run the user's code.
  static const std::string folder = [] {
    const auto entry = [](PyObject* names, const char* key) {
      return names != nullptr && PyDict_Check(names) ? PyDict_GetItemString(names, key) : nullptr;
    };
    PyObject* const os = entry(PySys_GetObject("modules"), "os");
    if (os == nullptr || !PyModule_Check(os)) return std::string();
    const std::string path = text_of(entry(PyModule_GetDict(os), "__file__"));
    return path.substr(0, path.rfind('/') + 1);
  }();
  if (file.starts_with("<frozen ")) return true;
  if (folder.empty() || !file.starts_with(folder)) return false;
  file.remove_prefix(folder.size());
  return !file.starts_with("site-packages/") && !file.starts_with("dist-packages/");
}

std::uint32_t look_at(PyFrameObject* frame, nb::handle code) {
  const nb::object globals = nb::handle(reinterpret_cast<PyObject*>(frame)).attr("f_globals");
  const std::string module = text_of(PyDict_GetItemString(globals.ptr(), "__name__"));
  const std::string package = module.substr(0, module.find('.'));
  const std::string file = text_of(nb::getattr(code, "co_filename"));
  if (std::ranges::find(kLibraries, package) != kLibraries.end() || is_standard(file)) {
    return kLibrarySite;
  }
  // PyTorch runs the code that it generates in no module.
  if (file.starts_with("<eval_with_key>") || file.find("/torch/_") != std::string::npos) {
    return kLibrarySite;
  }
  // Code that a module has generated, as timeit does, has no file but the module's.
  if (file.starts_with('<') &&
      is_standard(text_of(PyDict_GetItemString(globals.ptr(), "__file__")))) {
    return kLibrarySite;
  }
  return detail::add_site(file, PyFrame_GetLineNumber(frame),
                          text_of(nb::getattr(code, "co_name")));
}

std::uint32_t site_of(PyFrameObject* frame) {
  struct Recent {
    Place place;
    std::uint32_t site;
  };
  static std::array<Recent, 256> recent{};
  static auto& known = *new std::map<Place, std::uint32_t>;

  const nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
#if PY_VERSION_HEX >= 0x030B0000
  const Place place{code.ptr(), PyFrame_GetLasti(frame)};
#else
  const Place place{code.ptr(), frame->f_lasti};
#endif
  Recent& slot = recent[(reinterpret_cast<std::uintptr_t>(code.ptr()) / 16 + place.second / 2) %
                        recent.size()];
  if (slot.place == place) return slot.site;
  auto entry = known.find(place);
  if (entry == known.end()) {
    const nb::error_scope keeps_the_pending_exception;
    const std::uint32_t site = look_at(frame, code);
    if (known.size() >= kMostPlaces) return site;
    entry = known.emplace(place, site).first;
    code.inc_ref();  // Its address must not come to mean other code.
  }
  slot = {place, entry->second};
  return slot.site;
}

}  // namespace

detail::CallStack running_lines(std::size_t depth, PyThreadState* thread) {
  // Up to 3.11, making a frame's object can start a collection, which runs destructors.
  struct NoCollection {
    ~NoCollection() {
      if (was_enabled != 0) PyGC_Enable();
    }
    int was_enabled = PyGC_Disable();
  } const no_collection;

  // Without any frame the caller is native code, which the library finds for itself.
  PyFrameObject* frame = thread != nullptr ? PyThreadState_GetFrame(thread) : PyEval_GetFrame();
  if (thread != nullptr) Py_XDECREF(frame);  // Its thread keeps it.
  detail::CallStack stack{frame != nullptr ? kLibrarySite : 0};
  std::size_t found = 0;
  for (int passed = 0; frame != nullptr;) {
    if (const std::uint32_t site = site_of(frame); site != kLibrarySite) {
      stack[found] = site;
      if (++found == depth) break;
    } else if (found != 0 && ++passed == kMostLibraryCallers) {
      break;
    }
    frame = PyFrame_GetBack(frame);
    Py_XDECREF(frame);  // It is running, so its thread keeps it.
  }
  return stack;
}

std::string function_name(nb::handle callable) {
  std::string name = attribute_text(callable, "__name__");
  if (name.empty()) name = attribute_text(nb::getattr(callable, "func", nb::none()), "__name__");
  return name.empty() ? attribute_text(callable.type(), "__name__") : name;
}

std::uint64_t running_range() noexcept {
  PyObject* number = nullptr;
  if (range_variable != nullptr) PyContextVar_Get(range_variable, nullptr, &number);
  return number != nullptr ? PyLong_AsUnsignedLongLongMask(nb::steal(number).ptr()) : 0;
}

void set_running_range(std::uint64_t range) {
  if (range_variable == nullptr) range_variable = PyContextVar_New("devhal.trace_range", nullptr);
  if (range_variable == nullptr ||
      !nb::steal(PyContextVar_Set(range_variable, nb::int_(range).ptr()))) {
    throw nb::python_error();
  }
}

}  // namespace devhal::python
