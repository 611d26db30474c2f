#pragma once

#include <string>

#include "bindings.h"

namespace devhal::python {

/// A str as UTF-8, or "" for null and for anything else. Runs none of the user's code.
std::string text_of(nb::handle text);
/// The same for an attribute.
std::string attribute_text(nb::handle object, const char* attribute);

}  // namespace devhal::python
