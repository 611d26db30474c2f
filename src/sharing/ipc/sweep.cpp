// Cleaning up after processes that have ended. Each step can be repeated, so a sweeper may be
// killed too.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string_view>

#include "base/text.h"
#include "sharing/ipc/ledger.h"

namespace devhal::detail::ipc {
namespace {

using std::chrono::milliseconds;

std::int64_t now_ms() {
  const auto time = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration_cast<milliseconds>(time).count();
}

/// False also for a process that has ended and has not been waited for.
bool is_running(int pid) {
  const Descriptor file(open(concat("/proc/", pid, "/stat").c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 128> text{};
  if (!file) return errno == EMFILE || errno == ENFILE;  // Then there is no telling.
  if (read(file.get(), text.data(), text.size() - 1) <= 0) return false;
  const std::string_view line = text.data();
  const std::size_t name_end = line.rfind(") ");
  return name_end != std::string_view::npos && !line.substr(name_end).starts_with(") Z");
}

}  // namespace

std::uint64_t Ledger::mask_row(std::uint32_t member, std::uint16_t kept) {
  std::uint64_t handles = 0;
  for (std::uint32_t slot = 0; slot < header_->slots_used; ++slot) {
    std::atomic<std::uint16_t>& count = count_of(slot, member);
    if ((count & ~unsigned{kept}) != 0) count &= kept;
    handles += count / kOneHandle;
  }
  return handles;
}

void Ledger::sweep_members() {
  for (std::uint32_t member = 0; member < header_->members_used; ++member) {
    if (member == member_ || header_->members[member].phase == Phase::free ||
        !file_.try_lock(member)) {
      continue;
    }
    try {
      sweep_member(member);
    } catch (...) {
      file_.unlock(member);
      throw;
    }
    file_.unlock(member);
  }
}

void Ledger::sweep_member(std::uint32_t number) {
  Header::Member& member = header_->members[number];
  if (member.phase == Phase::free) return;
  if (number == kOwnerMember) header_->orphaned = true;
  const std::uint64_t handles = mask_row(number, static_cast<std::uint16_t>(~kHeld));
  const std::int64_t now = now_ms();
  const std::int64_t soon = now + milliseconds(kShortGrace).count();
  if (member.phase == Phase::taken || handles != member.handles) {
    // A receiver that is working through the handles gets time for the rest.
    member.deadline_ms = member.awaited_pid != 0 ? now + member.grace_ms : soon;
    member.handles = handles;
    ++header_->drops;
    member.phase = Phase::deserted;
  }
  if (member.awaited_pid != 0 && !is_running(member.awaited_pid)) {
    member.deadline_ms = std::min<std::int64_t>(member.deadline_ms, soon);
    member.awaited_pid = 0;
  }
  if (handles != 0 && now < member.deadline_ms) return;
  cancel_receipts(number, [](std::uint32_t /*place*/) { return true; });
  mask_row(number, 0);
  ++header_->drops;
  member.phase = Phase::free;
}

std::optional<std::vector<Extent>> Ledger::sweep_blocks() {
  const std::uint64_t seen = drops();
  if (!orphaned() || seen == swept_drops_) return {};
  std::vector<Extent> left;
  for (std::uint32_t slot = 0; slot < header_->slots_used; ++slot) {
    const std::uint64_t state = record(slot).state;
    if (state != 0 && !retire((state >> 32) % kEntries)) left.push_back(record(slot).extent);
  }
  const auto begin = [](const Extent& extent) { return extent.segment + extent.offset; };
  std::ranges::sort(left, {}, begin);
  const auto page = static_cast<std::uint64_t>(getpagesize());
  std::uint64_t free_from = kDataStart;
  const auto free_until = [&](std::uint64_t end) {
    if (end > free_from) file_.discard(free_from, end - free_from);
  };
  for (const Extent& extent : left) {
    free_until(begin(extent) / page * page);
    free_from = (begin(extent) + extent.bytes + page - 1) / page * page;
  }
  free_until(std::uint64_t{1} << 62);
  swept_drops_ = seen;
  return left;
}

}  // namespace devhal::detail::ipc
