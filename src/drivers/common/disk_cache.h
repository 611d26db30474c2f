#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace devhal::detail {

/// Sixteen hexadecimal digits that tell texts apart. It is no defence against forgery.
std::string fingerprint(std::string_view text);

/// Compiled kernels, kept between runs and shared between processes. A folder that cannot be
/// written, or a damaged file, costs only the time to compile again.
class DiskCache {
 public:
  /// In the folder that an environment variable names, else in `name` under the user's cache.
  DiskCache(const char* variable, const char* name);

  std::optional<std::string> read(const std::string& key) const;
  void write(const std::string& key, const std::string& contents) const;

 private:
  std::string folder_;  ///< Empty if there is none.
};

}  // namespace devhal::detail
