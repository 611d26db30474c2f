#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/spin.h"

// A ledger's file: a header, the receipts, the tiles, and then the host memory of its blocks. It is
// sparse, and all zeros is a valid state. Any change here needs a new `kMagic`.

namespace devhal::detail::ipc {

inline constexpr std::uint32_t kSlots = 1 << 18;
inline constexpr std::uint32_t kTileSlots = 1 << 12;

/// Names a block in its ledger, in 31 bits: its slot, plus `kSlots` for each earlier block there.
using Entry = std::uint32_t;
inline constexpr Entry kEntries = Entry{1} << 31;

/// Tells one handle from all others, to the same block too.
using Receipt = std::uint64_t;

/// Where a block is.
struct Extent {
  std::uint64_t segment;  ///< An offset in the file, which no other segment ever has.
  std::uint64_t segment_bytes;
  std::uint64_t offset;  ///< Within the segment.
  std::uint64_t bytes;
  std::uint64_t device_type;  ///< 0 if the memory is the file's own.
};

inline constexpr std::uint64_t kMagic = 0x64657668'616c0002;
inline constexpr std::uint32_t kMembers = 1024;
inline constexpr std::uint32_t kOwnerMember = 0;
/// Byte N of the file is locked by member N, and this one by the keeper.
inline constexpr std::size_t kKeeperByte = kMembers;

/// The life of a member's row. Each change is made under the lock on that member's byte.
///
///     From       To         By            When
///     free       taken      The member    It joins
///     taken      deserted   Any process   The lock is free, so the member has ended. `kHeld` is
///     cleared deserted   free       Any process   Its handles have been received, or their
///     deadline has passed
///
/// The life of a block, each step of which is one atomic operation:
///
///     Step       Changes                  Needs
///     publish    The slot becomes live    The owner
///     hold       Own count |= kHeld       A live slot, whose state it advances
///     send       Own count += kOneHandle     kHeld
///     receive    Sender's -= kOneHandle      kHeld
///     drop       Own count &= ~kHeld
///     retire     The slot becomes free    Every count 0, and no `hold` since it began to look
enum class Phase : std::uint32_t {
  free,
  taken,
  deserted,  ///< Its process is gone, but handles that it sent are in flight.
};

struct Header {
  /// Written only under the member's lock.
  struct Member {
    std::atomic<Phase> phase;
    std::atomic<std::int32_t> awaited_pid;  ///< After a normal exit, the process to wait for.
    std::atomic<std::int64_t> grace_ms;
    std::atomic<std::int64_t> deadline_ms;
    std::atomic<std::uint64_t> handles;  ///< At the last sweep.
  };

  std::uint64_t magic;
  std::uint32_t scrambler;  ///< Odd.
  std::atomic<std::uint32_t> slots_used;
  std::atomic<std::uint32_t> members_used;
  std::atomic<bool> orphaned;
  alignas(kCacheLine) std::atomic<std::uint64_t> drops;
  alignas(kCacheLine) std::atomic<std::uint64_t> receipts_issued;
  std::atomic<std::uint32_t> receipt_cursor;
  std::atomic<std::uint32_t> receipts_used;  ///< A power of two.
  alignas(kCacheLine) std::array<Member, kMembers> members;
};

/// One member's count for one block: `kHeld`, plus `kOneHandle` for each handle sent and not
/// received.
inline constexpr std::uint16_t kHeld = 1;
inline constexpr std::uint16_t kOneHandle = 2;

/// A slot's state is its entry while it is live, above a count that each new holder advances.
inline constexpr std::uint64_t kLive = std::uint64_t{1} << 63;
constexpr std::uint64_t live_state(Entry entry) { return kLive | std::uint64_t{entry} << 32; }
constexpr bool names(std::uint64_t state, Entry entry) {
  return state >> 32 == live_state(entry) >> 32;
}

struct Record {
  std::atomic<std::uint64_t> state;
  Extent extent;
};

struct Tile {
  std::array<Record, kTileSlots> records;
  std::array<std::array<std::atomic<std::uint16_t>, kTileSlots>, kMembers> counts;
};

/// A multiple of every page size.
inline constexpr std::size_t kHeaderBytes = std::size_t{64} << 10;
static_assert(sizeof(Header) <= kHeaderBytes && sizeof(Tile) % kHeaderBytes == 0);

/// A receipt is a serial number, above its place in the table, above its sender's member. That
/// place holds it while its handle is in flight, and otherwise 0.
inline constexpr std::uint32_t kReceipts = 1 << 20;
inline constexpr std::uint32_t kFirstReceipts = 512;

inline constexpr std::size_t kTilesStart = kHeaderBytes + kReceipts * sizeof(Receipt);
inline constexpr std::uint64_t kDataStart = kTilesStart + kSlots / kTileSlots * sizeof(Tile);

}  // namespace devhal::detail::ipc
