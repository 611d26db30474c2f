#include "sharing/ipc/ledger.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>

#include "base/text.h"
#include "devhal/error.h"

namespace devhal::detail::ipc {
namespace {

/// Not in /dev/shm, so it has no name to leave behind and no size limit of its own.
Descriptor make_file() {
  if (!within_file_limit(kDataStart)) {
    throw OutOfMemoryError(concat("shared memory needs a sparse file of over ",
                                  format_bytes(kDataStart), "; raise ulimit -f"));
  }
  Descriptor file(memfd_create("devhal-shared", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  // Emptied first: it may have been a standard stream for an instant.
  if (!file || ftruncate(file.get(), 0) != 0 || fchmod(file.get(), S_IRUSR | S_IWUSR) != 0 ||
      ftruncate(file.get(), kDataStart) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0) {
    throw_system_error("make its file");
  }
  return file;
}

/// Modulo 2^32, by Newton's method.
std::uint32_t inverse(std::uint32_t odd) {
  std::uint32_t guess = odd;
  for (int step = 0; step < 4; ++step) guess *= 2 - odd * guess;
  return guess;
}

}  // namespace

Ledger::Ledger() : file_(make_file()), member_(kOwnerMember), end_(kDataStart) {
  const std::uint32_t scrambler = std::random_device()() | 1;
  file_.try_lock(kOwnerMember);
  pin_ = file_.pin();
  header_ = static_cast<Header*>(file_.map(0, kTilesStart));
  header_->receipts_used = kFirstReceipts;
  header_->magic = kMagic;
  header_->scrambler = scrambler;
  header_->members[kOwnerMember].phase = Phase::taken;
  header_->members_used = 1;
}

Ledger::Ledger(Descriptor file) : file_(std::move(file)) {
  std::uint64_t magic = 0;
  if (pread(file_.get(), &magic, sizeof magic, 0) != sizeof magic || magic != kMagic) {
    throw DeviceError("the shared memory is from another version of devhal; use one in both");
  }
  header_ = static_cast<Header*>(file_.map(0, kTilesStart));
}

Ledger::~Ledger() {
  munmap(header_, kTilesStart);
  for (Tile* tile : tiles_) {
    if (tile != nullptr) munmap(tile, sizeof(Tile));
  }
}

Tile& Ledger::tile(Entry entry) {
  const std::size_t index = entry % kSlots / kTileSlots;
  Tile*& tile = tiles_[index];
  if (tile == nullptr) {
    tile = static_cast<Tile*>(file_.map(kTilesStart + index * sizeof(Tile), sizeof(Tile)));
  }
  return *tile;
}

Record& Ledger::record(Entry entry) { return tile(entry).records[entry % kTileSlots]; }

std::atomic<std::uint16_t>& Ledger::count_of(Entry entry, std::uint32_t member) {
  return tile(entry).counts[member][entry % kTileSlots];
}

Ledger::Membership Ledger::reserve_membership(Descriptor file) {
  Pin pin = file.pin();
  try {
    sweep_members();
  } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): a row may be free as it is.
  }
  for (std::uint32_t number = kOwnerMember + 1; number < kMembers; ++number) {
    Header::Member& member = header_->members[number];
    if (member.phase != Phase::free || !file.try_lock(number)) continue;
    if (member.phase != Phase::free) {
      file.unlock(number);
      continue;
    }
    std::uint32_t used = header_->members_used;
    while (used <= number && !header_->members_used.compare_exchange_weak(used, number + 1)) {
    }
    member.awaited_pid = 0;
    member.phase = Phase::taken;
    return {std::move(file), std::move(pin), number};
  }
  throw DeviceError(
      concat(kMembers, " processes already use the shared memory of this one's owner"));
}

void Ledger::join(Membership membership) {
  file_ = std::move(membership.file);
  pin_ = std::move(membership.pin);
  member_ = membership.number;
}

void Ledger::leave(int awaited_pid, std::chrono::milliseconds grace) {
  header_->members[member_].grace_ms = grace.count();
  header_->members[member_].awaited_pid = awaited_pid;
}

std::int32_t Ledger::id_of(Entry entry) const {
  return static_cast<std::int32_t>(entry * header_->scrambler % kEntries);
}

Entry Ledger::entry_of(std::int32_t id) const {
  return static_cast<std::uint32_t>(id) * inverse(header_->scrambler) % kEntries;
}

std::uint64_t Ledger::reserve_segment(std::size_t bytes) {
  return std::exchange(end_, end_ + (bytes + kHeaderBytes - 1) / kHeaderBytes * kHeaderBytes);
}

Entry Ledger::publish(const Extent& extent) {
  if (next_entries_.empty()) {
    if (const std::uint32_t fresh = header_->slots_used; fresh < kSlots) {
      next_entries_.push_back(fresh + kSlots);  // No id is 0.
      header_->slots_used = fresh + 1;
    } else if (next_entries_.swap(worn_slots_); next_entries_.empty()) {
      throw OutOfMemoryError(concat(kSlots, " shared blocks of this process are in use, which is ",
                                    "the most; free some, or share slices of larger ones"));
    }
  }
  const Entry entry = next_entries_.back();
  Record& slot = record(entry);
  next_entries_.pop_back();
  slot.extent = extent;
  count_of(entry, member_) = kHeld;
  slot.state = live_state(entry);
  return entry;
}

const Extent* Ledger::hold(Entry entry, std::uint32_t member) {
  if (entry % kSlots >= header_->slots_used) return nullptr;
  Record& slot = record(entry);
  std::uint64_t state = slot.state;
  if (!names(state, entry)) return nullptr;
  count_of(entry, member) |= kHeld;
  // A `retire` that has already passed this member then fails.
  while (names(state, entry)) {
    const std::uint64_t next = live_state(entry) | static_cast<std::uint32_t>(state + 1);
    if (slot.state.compare_exchange_weak(state, next)) return &slot.extent;
  }
  count_of(entry, member) &= static_cast<std::uint16_t>(~kHeld);
  ++header_->drops;
  return nullptr;
}

void Ledger::drop(Entry entry) {
  count_of(entry, member_) &= static_cast<std::uint16_t>(~kHeld);
  ++header_->drops;
}

bool Ledger::retire(Entry entry) {
  Record& slot = record(entry);
  std::uint64_t state = slot.state;
  if (!names(state, entry)) return true;
  for (std::uint32_t member = 0; member < header_->members_used; ++member) {
    if (count_of(entry, member) != 0) return false;
  }
  if (!slot.state.compare_exchange_strong(state, 0)) return false;
  if (member_ == kOwnerMember) {
    const bool worn = entry + kSlots >= kEntries;
    (worn ? worn_slots_ : next_entries_).push_back((worn ? entry % kSlots : entry) + kSlots);
  }
  return true;
}

std::uint64_t Ledger::drops() const { return header_->drops; }
bool Ledger::has_handles_in_flight() { return mask_row(member_, UINT16_MAX) != 0; }
bool Ledger::has_keeper() const { return file_.locked_by_another(kKeeperByte); }
bool Ledger::orphaned() const { return header_->orphaned; }

}  // namespace devhal::detail::ipc
