#include "sharing/ipc/ledger.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>

#include "base/text.h"
#include "devhal/error.h"
#include "sharing/ipc/layout.h"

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

Ledger::Ledger() : file_(make_file()), seat_(kOwnerSeat), end_(kDataStart) {
  const std::uint32_t scrambler = std::random_device()() | 1;
  file_.try_lock(kOwnerSeat);
  pin_ = file_.pin();
  header_ = static_cast<Header*>(file_.map(0, kTilesStart));
  header_->receipts_used = kFirstReceipts;
  header_->magic = kMagic;
  header_->scrambler = scrambler;
  header_->seats[kOwnerSeat].phase = Phase::taken;
  header_->seats_used = 1;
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

Ledger::Tile& Ledger::tile(Entry entry) {
  const std::size_t index = entry % kSlots / kTileSlots;
  Tile*& tile = tiles_[index];
  if (tile == nullptr) {
    tile = static_cast<Tile*>(file_.map(kTilesStart + index * sizeof(Tile), sizeof(Tile)));
  }
  return *tile;
}

Ledger::Record& Ledger::record(Entry entry) { return tile(entry).records[entry % kTileSlots]; }

std::atomic<std::uint16_t>& Ledger::stake(Entry entry, std::uint32_t seat) {
  return tile(entry).stakes[seat][entry % kTileSlots];
}

Ledger::Seat Ledger::reserve_seat(Descriptor file) {
  Pin pin = file.pin();
  try {
    sweep_seats();
  } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): a seat may be free as it is.
  }
  for (std::uint32_t number = kOwnerSeat + 1; number < kSeats; ++number) {
    Header::Seat& seat = header_->seats[number];
    if (seat.phase != Phase::free || !file.try_lock(number)) continue;
    if (seat.phase != Phase::free) {
      file.unlock(number);
      continue;
    }
    std::uint32_t used = header_->seats_used;
    while (used <= number && !header_->seats_used.compare_exchange_weak(used, number + 1)) {
    }
    seat.heir = 0;
    seat.phase = Phase::taken;
    return {std::move(file), std::move(pin), number};
  }
  throw DeviceError(concat(kSeats, " processes already use the shared memory of this one's owner"));
}

void Ledger::sit(Seat seat) {
  file_ = std::move(seat.file);
  pin_ = std::move(seat.pin);
  seat_ = seat.number;
}

void Ledger::leave(int heir, std::chrono::milliseconds grace) {
  header_->seats[seat_].grace_ms = grace.count();
  header_->seats[seat_].heir = heir;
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
  stake(entry, seat_) = kHeld;
  slot.state = live_state(entry);
  return entry;
}

const Extent* Ledger::hold(Entry entry, std::uint32_t seat) {
  if (entry % kSlots >= header_->slots_used) return nullptr;
  Record& slot = record(entry);
  std::uint64_t state = slot.state;
  if (!names(state, entry)) return nullptr;
  stake(entry, seat) |= kHeld;
  // A `retire` that has already passed this seat then fails.
  while (names(state, entry)) {
    const std::uint64_t next = live_state(entry) | static_cast<std::uint32_t>(state + 1);
    if (slot.state.compare_exchange_weak(state, next)) return &slot.extent;
  }
  stake(entry, seat) &= static_cast<std::uint16_t>(~kHeld);
  ++header_->drops;
  return nullptr;
}

void Ledger::drop(Entry entry) {
  stake(entry, seat_) &= static_cast<std::uint16_t>(~kHeld);
  ++header_->drops;
}

bool Ledger::retire(Entry entry) {
  Record& slot = record(entry);
  std::uint64_t state = slot.state;
  if (!names(state, entry)) return true;
  for (std::uint32_t seat = 0; seat < header_->seats_used; ++seat) {
    if (stake(entry, seat) != 0) return false;
  }
  if (!slot.state.compare_exchange_strong(state, 0)) return false;
  if (seat_ == kOwnerSeat) {
    const bool worn = entry + kSlots >= kEntries;
    (worn ? worn_slots_ : next_entries_).push_back((worn ? entry % kSlots : entry) + kSlots);
  }
  return true;
}

std::uint64_t Ledger::drops() const { return header_->drops; }
bool Ledger::has_flights() { return mask_row(seat_, UINT16_MAX) != 0; }
bool Ledger::has_keeper() const { return file_.locked_by_another(kKeeperByte); }
bool Ledger::orphaned() const { return header_->orphaned; }

}  // namespace devhal::detail::ipc
