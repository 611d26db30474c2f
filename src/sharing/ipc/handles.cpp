// Handles in flight. The members' counts keep blocks alive. A receipt only tells one handle from
// the others that are counted with it.

#include <algorithm>

#include "base/text.h"
#include "devhal/error.h"
#include "sharing/ipc/ledger.h"

namespace devhal::detail::ipc {

void Ledger::send(Entry entry) {
  std::atomic<std::uint16_t>& own = count_of(entry, member_);
  if (own > UINT16_MAX - kOneHandle) {
    throw DeviceError(concat(UINT16_MAX / kOneHandle, " handles to this shared memory are in ",
                             "flight, which is the most; receive some first"));
  }
  const std::uint32_t slot = entry % kSlots;
  if (slot >= waits_.size()) waits_.resize(slot + 1);
  waits_[slot] = std::chrono::milliseconds(0);
  own += kOneHandle;
}

bool Ledger::receive(Entry entry, std::optional<std::uint32_t> sender) {
  const auto take = [&](std::uint32_t member) {
    std::atomic<std::uint16_t>& count = count_of(entry, member);
    for (std::uint16_t seen = count; seen >= kOneHandle;) {
      if (count.compare_exchange_weak(seen, seen - kOneHandle)) return true;
    }
    return false;
  };
  const std::uint32_t members = header_->members_used;
  if (sender) return *sender < members && take(*sender);
  // Those that would expire go first.
  for (const Phase phase : {Phase::deserted, Phase::taken, Phase::deserted}) {
    for (std::uint32_t member = 0; member < members; ++member) {
      if (header_->members[member].phase == phase && take(member)) return true;
    }
  }
  return false;
}

std::atomic<Receipt>* Ledger::receipts() {
  return reinterpret_cast<std::atomic<Receipt>*>(reinterpret_cast<char*>(header_) + kHeaderBytes);
}

Receipt Ledger::issue_receipt(Entry entry) {
  const std::uint64_t serial = ++header_->receipts_issued;
  for (;;) {
    // Only the front of the table is touched, and it doubles when half of it is found taken.
    std::uint32_t used = header_->receipts_used;
    if (slots_of_receipts_.size() < used) slots_of_receipts_.resize(used);
    for (std::uint32_t tries = used == kReceipts ? used : used / 2; tries != 0; --tries) {
      const std::uint32_t place = header_->receipt_cursor++ % used;
      const Receipt receipt = kLive | ((serial * kReceipts + place) * kMembers + member_);
      if (Receipt none = 0; receipts()[place].compare_exchange_strong(none, receipt)) {
        slots_of_receipts_[place] = entry % kSlots;
        return receipt;
      }
    }
    if (used == kReceipts) return 0;
    if (header_->receipts_used.compare_exchange_strong(used, 2 * used)) {
      header_->receipt_cursor = used;
    }
  }
}

Receipt Ledger::send_once(Entry entry) {
  send(entry);
  if (const Receipt receipt = issue_receipt(entry)) return receipt;
  receive(entry, member_);
  throw DeviceError(concat(kReceipts, " tensors in one process's shared memory are in flight, ",
                           "which is the most; receive some first"));
}

bool Ledger::receive_once(Entry entry, Receipt receipt) {
  const auto sender = static_cast<std::uint32_t>(receipt % kMembers);
  return receipt != 0 &&
         receipts()[receipt / kMembers % kReceipts].compare_exchange_strong(receipt, 0) &&
         receive(entry, sender);
}

void Ledger::cancel_receipts(std::uint32_t member,
                             const std::function<bool(std::uint32_t)>& chosen) {
  for (std::uint32_t place = 0; place < header_->receipts_used; ++place) {
    Receipt receipt = receipts()[place];
    if (receipt != 0 && receipt % kMembers == member && chosen(place)) {
      receipts()[place].compare_exchange_strong(receipt, 0);
    }
  }
}

void Ledger::expire_handles(std::chrono::milliseconds elapsed, std::chrono::milliseconds lifetime) {
  std::vector<std::uint32_t> expired;
  for (std::uint32_t slot = 0; slot < waits_.size(); ++slot) {
    std::optional<std::chrono::milliseconds>& wait = waits_[slot];
    if (!wait) continue;
    if (const std::uint16_t own = count_of(slot, member_); own < kOneHandle) {
      wait.reset();
    } else if ((own & kHeld) != 0) {
      wait = std::chrono::milliseconds(0);
    } else if (*wait >= lifetime) {
      expired.push_back(slot);
    } else {
      *wait += elapsed;  // After the test, since the block was held for some of that time.
    }
  }
  if (expired.empty()) return;
  cancel_receipts(member_, [&](std::uint32_t place) {
    return std::ranges::binary_search(expired, slots_of_receipts_[place]);
  });
  for (const std::uint32_t slot : expired) count_of(slot, member_) = 0;
  ++header_->drops;
}

}  // namespace devhal::detail::ipc
