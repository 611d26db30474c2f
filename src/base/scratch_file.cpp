#include "base/scratch_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "base/files.h"

namespace devhal::detail {
namespace {

[[noreturn]] void fail(int error = errno) {
  throw std::system_error(error, std::generic_category());
}

/// `transfer` is `pread` or `pwrite`.
template <class Transfer, class Byte>
void transfer_all(Transfer transfer, int descriptor, Byte* data, std::size_t bytes,
                  std::size_t offset) {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t step =
        transfer(descriptor, data + done, bytes - done, static_cast<off_t>(offset + done));
    if (step == 0) fail(EIO);
    if (step < 0 && errno != EINTR) fail();
    if (step > 0) done += static_cast<std::size_t>(step);
  }
}

}  // namespace

ScratchFile::ScratchFile(const std::string& folder, std::size_t bytes) {
  if (passes_file_size_limit(bytes)) fail(EFBIG);
  make_folders(folder);
  std::string path = folder + "/scratch-XXXXXX";
  descriptor_ = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor_ < 0) fail();
  unlink(path.c_str());
}

ScratchFile::~ScratchFile() { close(descriptor_); }

void ScratchFile::write(std::size_t offset, const std::byte* from, std::size_t bytes) const {
  transfer_all(pwrite, descriptor_, from, bytes, offset);
}

void ScratchFile::read(std::size_t offset, std::byte* to, std::size_t bytes) const {
  transfer_all(pread, descriptor_, to, bytes, offset);
}

}  // namespace devhal::detail
