#include "call_site.h"

#include <Python.h>
#include <frameobject.h>

#include <array>
#include <map>
#include <string>

#include "bindings.h"
#include "devhal/detail/frontend.h"
#include "interpreter.h"

namespace devhal::python {
namespace {

/// A code object and an instruction in it.
using Place = std::pair<PyObject*, int>;

constexpr std::uint32_t kLibrary = UINT32_MAX;
constexpr std::size_t kMostPlaces = std::size_t{1} << 16;

std::uint32_t look_at(PyFrameObject* frame, nb::handle code) {
  const nb::object globals = nb::handle(reinterpret_cast<PyObject*>(frame)).attr("f_globals");
  const std::string module = text_of(PyDict_GetItemString(globals.ptr(), "__name__"));
  const std::string package = module.substr(0, module.find('.'));
  for (const char* library : {"devhal", "numpy", "contextlib", "copy"}) {
    if (package == library) return kLibrary;
  }
  return detail::add_site(text_of(nb::getattr(code, "co_filename")), PyFrame_GetLineNumber(frame),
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

std::uint32_t running_line() {
  // Up to 3.11, making a frame's object can start a collection, which runs destructors.
  struct NoCollection {
    ~NoCollection() {
      if (was_enabled != 0) PyGC_Enable();
    }
    int was_enabled = PyGC_Disable();
  } const no_collection;

  for (PyFrameObject* frame = PyEval_GetFrame(); frame != nullptr;) {
    if (const std::uint32_t site = site_of(frame); site != kLibrary) return site;
    frame = PyFrame_GetBack(frame);
    Py_XDECREF(frame);  // It is running, so its thread keeps it.
  }
  // Without any frame the caller is native code, which the library finds for itself.
  return PyEval_GetFrame() != nullptr ? detail::add_site("a library's own code", 0, "") : 0;
}

}  // namespace devhal::python
