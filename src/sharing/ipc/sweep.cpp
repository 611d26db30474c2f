// Cleaning up after processes that have ended. Each step can be repeated, so a sweeper may be
// killed too.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string_view>

#include "base/text.h"
#include "sharing/ipc/layout.h"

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

std::uint64_t Ledger::mask_row(std::uint32_t seat, std::uint16_t kept) {
  std::uint64_t flights = 0;
  for (std::uint32_t slot = 0; slot < header_->slots_used; ++slot) {
    std::atomic<std::uint16_t>& count = stake(slot, seat);
    if ((count & ~unsigned{kept}) != 0) count &= kept;
    flights += count / kFlight;
  }
  return flights;
}

void Ledger::sweep_seats() {
  for (std::uint32_t seat = 0; seat < header_->seats_used; ++seat) {
    if (seat == seat_ || header_->seats[seat].phase == Phase::free || !file_.try_lock(seat)) {
      continue;
    }
    try {
      sweep_seat(seat);
    } catch (...) {
      file_.unlock(seat);
      throw;
    }
    file_.unlock(seat);
  }
}

void Ledger::sweep_seat(std::uint32_t number) {
  Header::Seat& seat = header_->seats[number];
  if (seat.phase == Phase::free) return;
  if (number == kOwnerSeat) header_->orphaned = true;
  const std::uint64_t flights = mask_row(number, static_cast<std::uint16_t>(~kHeld));
  const std::int64_t now = now_ms();
  const std::int64_t soon = now + milliseconds(kShortGrace).count();
  if (seat.phase == Phase::taken || flights != seat.flights) {
    // A receiver that is working through the handles gets time for the rest.
    seat.deadline_ms = seat.heir != 0 ? now + seat.grace_ms : soon;
    seat.flights = flights;
    ++header_->drops;
    seat.phase = Phase::deserted;
  }
  if (seat.heir != 0 && !is_running(seat.heir)) {
    seat.deadline_ms = std::min<std::int64_t>(seat.deadline_ms, soon);
    seat.heir = 0;
  }
  if (flights != 0 && now < seat.deadline_ms) return;
  cancel_receipts(number, [](std::uint32_t /*place*/) { return true; });
  mask_row(number, 0);
  ++header_->drops;
  seat.phase = Phase::free;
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
