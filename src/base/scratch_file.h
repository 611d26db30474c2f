#pragma once

#include <cstddef>
#include <string>

namespace devhal::detail {

/// A file with no name, which the system deletes once every process has closed it. Forked children
/// may go on reading it. A failure throws std::system_error.
class ScratchFile {
 public:
  /// It is to hold `bytes`. Makes the folder if need be.
  ScratchFile(const std::string& folder, std::size_t bytes);
  ~ScratchFile();
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;

  void write(std::size_t offset, const std::byte* from, std::size_t bytes) const;
  void read(std::size_t offset, std::byte* to, std::size_t bytes) const;

 private:
  int descriptor_;
};

}  // namespace devhal::detail
