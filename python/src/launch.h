#pragma once

#include "arguments.h"
#include "devhal/stream.h"

// Users' own work on a stream: host functions, and native work under `access`.

namespace devhal::python {

void bind_launch(nb::module_& module, nb::class_<Stream>& stream);

}  // namespace devhal::python
