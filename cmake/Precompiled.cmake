# Parsing other libraries' headers takes a third or more of a compilation. They are precompiled where
# ccache has nothing to share anyway: in tests and bindings.

set(DEVHAL_STANDARD_HEADERS
  <algorithm> <array> <atomic> <charconv> <chrono> <cmath> <deque> <functional> <map> <memory>
  <mutex> <optional> <set> <span> <string> <thread> <unordered_map> <unordered_set> <variant>
  <vector>)

# devhal_precompile(TARGET GROUP HEADER...)
# The first target of a group compiles the headers, and the others reuse that. A source whose flags
# do not allow it reads them as text.
function(devhal_precompile target group)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU" OR CMAKE_DISABLE_PRECOMPILE_HEADERS)
    return()
  endif()
  get_property(first GLOBAL PROPERTY DEVHAL_PRECOMPILED_${group})
  if(first)
    target_precompile_headers(${target} REUSE_FROM ${first})
  else()
    target_precompile_headers(${target} PRIVATE ${ARGN} ${DEVHAL_STANDARD_HEADERS})
    set_property(GLOBAL PROPERTY DEVHAL_PRECOMPILED_${group} ${target})
  endif()
endfunction()
set(CMAKE_PCH_WARN_INVALID OFF)
