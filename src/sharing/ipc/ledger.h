#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "sharing/ipc/descriptor.h"
#include "sharing/ipc/layout.h"

namespace devhal::detail::ipc {

/// How long handles outlive a sender that was killed, or the process that it named in `leave`.
inline constexpr std::chrono::seconds kShortGrace{5};

/// Who holds the shared blocks of one process, their *owner*. It lives in an anonymous file, which
/// every process that uses one of the blocks maps.
///
/// Each such process is a *member*: it has a row of counts, and a lock that the kernel drops when
/// the process ends. All that it holds is in its row, and each step is one atomic operation, so it
/// may be killed at any moment. One thread at a time may use an object.
class Ledger {
 public:
  /// A member's number, and the descriptor that holds its lock.
  struct Membership {
    Descriptor file;
    Pin pin;
    std::uint32_t number;
  };

  /// A new ledger, with this process as its owner.
  Ledger();
  /// Opens one, without joining it. Throws DeviceError if it is of another version.
  explicit Ledger(Descriptor file);
  ~Ledger();
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;

  const Descriptor& file() const { return file_; }
  std::uint32_t member() const { return member_; }
  /// Finds a free row, for this process or for a child to be. Throws DeviceError if all are taken.
  Membership reserve_membership() { return reserve_membership(file_.reopen()); }
  /// The same, with a descriptor from `file().reopen()`.
  Membership reserve_membership(Descriptor file);
  void join(Membership membership);
  /// Declares a normal exit: handles in flight then last while `awaited_pid` lives, until none has
  /// been received for `grace`.
  void leave(int awaited_pid, std::chrono::milliseconds grace);

  /// The number that users see. Those near a valid one are most unlikely to be valid.
  std::int32_t id_of(Entry entry) const;
  Entry entry_of(std::int32_t id) const;

  // The owner's.
  std::uint64_t reserve_segment(std::size_t bytes);
  /// Enters a block, held by this process. Throws OutOfMemoryError if every slot is in use.
  Entry publish(const Extent& extent);

  /// Keeps a block alive until `drop`. Null if it is gone.
  const Extent* hold(Entry entry) { return hold(entry, member_); }
  const Extent* hold(Entry entry, std::uint32_t member);
  /// These need the block held.
  void drop(Entry entry);
  void send(Entry entry);
  /// Uses up a handle in flight from a member or, with none named, from any. False if there is
  /// none.
  bool receive(Entry entry, std::optional<std::uint32_t> sender);
  /// The same two for a handle that has a receipt, so that no other can stand in for it.
  Receipt send_once(Entry entry);
  bool receive_once(Entry entry, Receipt receipt);
  /// Cancels this process's handles to blocks that it has not held for `lifetime`. Time passes
  /// only by `elapsed`.
  void expire_handles(std::chrono::milliseconds elapsed, std::chrono::milliseconds lifetime);
  /// Ends a block if nobody holds it and no handle is in flight.
  bool retire(Entry entry);

  /// Changes whenever a block may have become ready to retire.
  std::uint64_t drops() const;
  bool has_handles_in_flight();
  bool has_keeper() const;
  bool orphaned() const;

  // In sweep.cpp. Any process may call these, several at once.

  /// Clears the rows of processes that have ended.
  void sweep_members();
  /// Once the owner has ended, frees all memory but that of the blocks which are left, and returns
  /// those. Returns nothing before that, or if they are as at the last call.
  std::optional<std::vector<Extent>> sweep_blocks();

 private:
  static constexpr std::uint32_t kNoMember = UINT32_MAX;

  Tile& tile(Entry entry);
  Record& record(Entry entry);
  std::atomic<std::uint16_t>& count_of(Entry entry, std::uint32_t member);
  std::atomic<Receipt>* receipts();
  /// 0 if the table is full.
  Receipt issue_receipt(Entry entry);
  /// Cancels those of a member's receipts whose place in the table is `chosen`.
  void cancel_receipts(std::uint32_t member, const std::function<bool(std::uint32_t)>& chosen);
  void sweep_member(std::uint32_t member);
  /// Clears the bits of a row that are not in `kept`. Returns the handles left in flight.
  std::uint64_t mask_row(std::uint32_t member, std::uint16_t kept);

  Descriptor file_;
  Pin pin_;  ///< The lock must last as long as the mappings, whatever descriptors are closed.
  Header* header_ = nullptr;
  std::array<Tile*, kSlots / kTileSlots> tiles_{};
  std::uint32_t member_ = kNoMember;
  std::uint64_t swept_drops_ = UINT64_MAX;

  // What this process has sent.
  /// By slot, how long it has not held the block. None if no handle is in flight.
  std::vector<std::optional<std::chrono::milliseconds>> waits_;
  std::vector<std::uint32_t> slots_of_receipts_;  ///< By place in the table.

  // The owner's.
  std::uint64_t end_ = 0;
  std::vector<Entry> next_entries_;
  std::vector<Entry> worn_slots_;  ///< Have had every entry, so they rest while others are new.
};

}  // namespace devhal::detail::ipc
