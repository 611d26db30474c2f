#include "text.h"

namespace devhal::python {

std::string text_of(nb::handle text) {
  if (!text || !nb::isinstance<nb::str>(text)) return "";
  const nb::object bytes =
      nb::steal(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "backslashreplace"));
  if (!bytes) throw nb::python_error();
  return PyBytes_AS_STRING(bytes.ptr());
}

std::string attribute_text(nb::handle object, const char* attribute) {
  return text_of(nb::getattr(object, attribute, nb::none()));
}

}  // namespace devhal::python
