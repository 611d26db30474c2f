#include "drivers/ascend/copy.h"

#include <algorithm>
#include <vector>

namespace devhal::detail::ascend {
namespace {

using Kind = CopyEnd::Kind;

acl::CopyKind direction(CopyEnd to, CopyEnd from) {
  if (to.kind != Kind::device && from.kind != Kind::device) {
    throw DeviceError("an Ascend stream cannot copy from host memory to host memory");
  }
  if (from.kind != Kind::device) return acl::CopyKind::host_to_device;
  return to.kind != Kind::device ? acl::CopyKind::device_to_host : acl::CopyKind::on_device;
}

bool is_foreign(const Chip& chip, CopyEnd end) {
  return end.kind == Kind::device && end.device_id != chip.context.id();
}

}  // namespace

bool can_queue_copy(Chip& chip, CopyEnd to, CopyEnd from) {
  if (to.kind == Kind::pageable || from.kind == Kind::pageable) return false;
  if ((to.address.flat() | from.address.flat()) % acl::kAlignment != 0) return false;
  return !is_foreign(chip, from) || chip.connect(Chip::open(from.device_id));
}

void queue_copy(Chip& chip, acl::Stream stream, CopyEnd to, CopyEnd from, std::size_t bytes) {
  Current(chip.context)
      ->aclrtMemcpyAsync(to.address.pointer(), bytes, from.address.pointer(), bytes,
                         direction(to, from), stream);
}

void copy_now(Chip& chip, CopyEnd to, CopyEnd from, std::size_t bytes) {
  if (!is_foreign(chip, from)) {
    return Current(chip.context)
        ->aclrtMemcpy(to.address.pointer(), bytes, from.address.pointer(), bytes,
                      direction(to, from));
  }
  // aclrtMemcpy cannot copy mapped pages between devices, even between peers.
  constexpr std::size_t kPieceBytes = std::size_t{16} << 20;
  std::vector<std::byte> buffer(std::min(bytes, kPieceBytes));
  const CopyEnd host{address_of(buffer.data()), Kind::pageable};
  for (std::size_t done = 0; done < bytes; done += buffer.size()) {
    const std::size_t piece = std::min(bytes - done, buffer.size());
    copy_now(Chip::open(from.device_id), host, {from.address + done, from.kind, from.device_id},
             piece);
    copy_now(chip, {to.address + done, to.kind, to.device_id}, host, piece);
  }
}

}  // namespace devhal::detail::ascend
