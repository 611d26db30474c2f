#pragma once

#include <string>

#include "core/layouts.h"
#include "core/use.h"

// Dumps of work that has failed. Each function returns a line to append to the error's message,
// which names the dump or says why there is none, or "" if dumps are off.

namespace devhal::detail {

class StreamState;

/// Call it as the stream's issuer, before the work's point is published. A fault that turns up
/// while it reads the operands fails the device.
std::string dump_work(StreamState& stream, const char* op, const std::string& error, Uses uses,
                      const Layouts& layouts) noexcept;

/// For a whole device, of which nothing can be read any more.
std::string dump_fault(const std::string& device, const std::string& error) noexcept;

}  // namespace devhal::detail
