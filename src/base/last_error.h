#pragma once

#include <optional>
#include <string>

// The latest error of the process, and of each thread. Making any `Error` notes it.

namespace devhal::detail {

void note_error(const std::string& message) noexcept;
std::optional<std::string> last_error_of_thread();
std::optional<std::string> last_error_of_process();

/// Spans code that catches its own errors, so that they are not noted.
class QuietErrors {
 public:
  QuietErrors();
  ~QuietErrors();
  QuietErrors(const QuietErrors&) = delete;
  QuietErrors& operator=(const QuietErrors&) = delete;
};

/// Whether this thread is in such a span.
bool errors_are_quiet() noexcept;

}  // namespace devhal::detail
