#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

namespace devhal::detail {

/// A function of a vendor's library that returns a status, of which 0 means success.
template <class Signature>
struct Function;

template <class Status, class... Arguments>
struct Function<Status(Arguments...)> {
  const char* name;
  /// For callers that handle the status themselves.
  Status (*attempt)(Arguments...) = nullptr;

  /// On failure calls `throw_failure(name, status)`, which is declared beside the status type.
  void operator()(Arguments... arguments) const {
    if (const Status status = attempt(arguments...); status != Status{}) [[unlikely]]
      throw_failure(name, status);
  }
};

/// Declares a member for a row of a list of functions, given the API's `Result`.
#define DEVHAL_DECLARE_FUNCTION(symbol, ...) Function<Result(__VA_ARGS__)> symbol{#symbol};
#define DEVHAL_BIND_FUNCTION(symbol, ...) library.bind(api.symbol);

/// Makes a call that may fail in one ordinary way. Returns false if it did; throws on any other.
template <auto kOrdinary, class Status, class... Parameters>
bool succeeds(const Function<Status(Parameters...)>& function,
              std::type_identity_t<Parameters>... arguments) {
  const Status status = function.attempt(arguments...);
  if (status != Status{} && status != kOrdinary) throw_failure(function.name, status);
  return status == Status{};
}

/// A vendor's shared library, found at run time. It is never unloaded.
class Library {
 public:
  /// Takes a path, or a name for the system's loader. On failure, `why` gets the loader's words.
  static std::optional<Library> open(const std::string& file, std::string* why = nullptr);
  /// The library of this name that the process has loaded already, if any.
  static std::optional<Library> loaded(const std::string& name);

  /// The file that it came from.
  std::string path() const;
  /// Null if there is no such symbol.
  void* find(const char* symbol) const;

  /// Throws DeviceError if there is no such symbol.
  template <class Callable>
  void bind(Callable& function) const {
    function.attempt = reinterpret_cast<decltype(function.attempt)>(require(function.name));
  }

 private:
  explicit Library(void* handle) : handle_(handle) {}
  void* require(const char* symbol) const;

  void* handle_;
};

/// Vendors follow a handle unchecked, so a number that is plainly no pointer must not reach them.
bool points_at_memory(std::uintptr_t handle);

/// The value of an environment variable, or "".
std::string environment(const char* name);

/// The parts of `text` between separators, empty ones included.
std::vector<std::string> split(const std::string& text, char separator);

/// Folders in which pip may have put a vendor's wheels: those above this library, those given to
/// `set_site_folders`, and those from which the process has loaded Python extensions.
std::vector<std::string> package_folders();

}  // namespace devhal::detail
