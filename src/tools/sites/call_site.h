#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "devhal/detail/interpreter.h"
#include "tools/sites/native_code.h"

// Where in the user's program a call came from.

namespace devhal::detail {

/// A small number for a place in the program. 0 is an unknown place.
using Site = std::uint32_t;

/// The front end's running line or, failing that, the code that called into this library.
/// It takes some tens of nanoseconds, and runs none of the user's code.
Site current_site() noexcept;
/// The same, with the lines that called it.
CallStack current_stack() noexcept;

/// The first look at native code runs `addr2line`, so call it with no lock held.
SiteInfo site_info(Site site);
/// "train.py:12 in step", safe to print.
std::string describe_site(Site site);
/// The same for a few of the user's lines in a stack, innermost first. Never empty.
std::vector<std::string> describe_stack(const CallStack& stack);

}  // namespace devhal::detail
