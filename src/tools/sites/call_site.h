#pragma once

#include <cstdint>
#include <string>

// Where in the user's program a call came from.

namespace devhal::detail {

/// A small number for a place in the program. 0 is an unknown place.
using Site = std::uint32_t;

struct SiteInfo {
  /// A source file. For native code without line tables, its binary and an offset.
  std::string file;
  int line = 0;  ///< 0 if it is not known.
  std::string function;
};

/// The front end's running line or, failing that, the code that called into this library.
/// It takes some tens of nanoseconds, and runs none of the user's code.
Site current_site() noexcept;

/// What `current_site` gives while this thread has released the front end's lock, or 0.
inline constinit thread_local Site site_while_unlocked = 0;

/// The first look at native code runs `addr2line`, so call it with no lock held.
SiteInfo site_info(Site site);
/// "train.py:12 in step"
std::string describe_site(Site site);

}  // namespace devhal::detail
