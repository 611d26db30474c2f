#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace devhal::detail {

/// Sixteen hexadecimal digits that tell texts apart. It is no defence against forgery.
std::string fingerprint(std::string_view text);

/// Compiled kernels, kept between runs and shared between the processes of one user. A folder that
/// cannot be written, or a damaged file, costs only the time to compile again. So does a file that
/// another user could have written. Beyond a bound, the files that were used longest ago go.
class DiskCache {
 public:
  /// In the folder that an environment variable names, else in `name` under the user's cache.
  DiskCache(const char* variable, const char* name);

  /// `key` is a file's name, which ends with a dash and a fingerprint.
  std::optional<std::string> read(const std::string& key) const;
  void write(const std::string& key, const std::string& contents) const;

  /// The same, where `inputs` is all that decides the contents, and is kept with
  /// them, so that equal fingerprints cannot run the wrong code.
  std::optional<std::string> read_for(const std::string& inputs) const;
  void write_for(const std::string& inputs, const std::string& contents) const;

  /// Makes a new private folder for a compiler's files, here or else among the temporary files. The
  /// caller removes it. Throws std::system_error.
  std::string make_work_folder() const;

 private:
  void trim() const;

  std::string folder_;  ///< Empty if there is none.
};

}  // namespace devhal::detail
