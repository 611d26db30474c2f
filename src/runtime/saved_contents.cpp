#include "runtime/saved_contents.h"

#include <cstring>
#include <system_error>

#include "base/files.h"
#include "base/text.h"
#include "base/unicode.h"
#include "pool/policy.h"
#include "runtime/blocks.h"
#include "runtime/registry.h"
#include "runtime/selection.h"

namespace devhal::detail {

SavedContents::SavedContents(DeviceState& device, const std::vector<Content>& contents)
    : device_(device) {
  std::size_t total = 0;
  for (const auto& [use, foreign] : contents) {
    offsets_[{use.block, use.range.begin}] = total;
    total += use.bytes();
  }
  if (total == 0) return;
  const auto offset_of = [this](const Use& use) {
    return offsets_.at({use.block, use.range.begin});
  };

  if (!device.device().is_host()) {
    DeviceState& host = open_device(Device());
    try {
      memory_ = allocate(host, total, selected_state(host), Readiness::now, Client::unpooled);
    } catch (const OutOfMemoryError& error) {
      throw OutOfMemoryError(
          concat("sleep: the contents do not fit in host memory: ", error.what()));
    }
    for (const auto& [use, foreign] : contents) {
      device.download((memory_.get()->address + offset_of(use)).pointer(), use.address(),
                      use.bytes());
    }
    return;
  }

  if (total < kMostLodged) {
    few_.resize(total);
    for (const auto& [use, foreign] : contents)
      std::memcpy(&few_[offset_of(use)], use.address().pointer(), use.bytes());
    return;
  }

  const std::string folder = cache_folder();
  if (folder.empty())
    throw DeviceError(
        "sleep: there is no cache folder to keep the contents in; set XDG_CACHE_HOME");
  try {
    const Unlocked unlocked;
    file_.emplace(folder, total);
    for (const auto& [use, foreign] : contents)
      file_->write(offset_of(use), use.address().pointer(), use.bytes());
  } catch (const std::system_error& error) {
    throw DeviceError(concat("sleep: cannot keep ", format_bytes(total), " in ", printable(folder),
                             ": ", error.code().message(),
                             error.code() == std::errc::too_many_files_open
                                 ? ". Each such pool needs one; raise ulimit -n"
                                 : ". Make room there, or set XDG_CACHE_HOME to another disk"));
  }
}

void SavedContents::restore(const std::vector<Content>& contents) const {
  try {
    const Unlocked unlocked;
    for (const auto& [use, foreign] : contents) {
      const std::size_t offset = offsets_.at({use.block, use.range.begin});
      if (file_) {
        file_->read(offset, use.address().pointer(), use.bytes());
      } else if (!few_.empty()) {
        std::memcpy(use.address().pointer(), &few_[offset], use.bytes());
      } else {
        device_.upload(use.address(), (memory_.get()->address + offset).pointer(), use.bytes());
      }
    }
  } catch (const std::system_error& error) {
    throw DeviceError(
        concat("wake: cannot read the contents that were kept: ", error.code().message()));
  }
}

void SavedContents::release() {
  const Unlocked unlocked;  // Closing a large file takes a while.
  file_.reset();
  if (memory_.get() == nullptr) return;
  const Address address = memory_.get()->address;
  const std::size_t bytes = memory_.get()->bytes;
  memory_ = {};
  open_device(Device()).pool().release(address, bytes);
}

}  // namespace devhal::detail
