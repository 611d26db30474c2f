// Handles that can be told apart. The counts of flights keep blocks alive; a receipt only says
// which handles those flights are.

#include "core/text.h"
#include "devhal/error.h"
#include "ipc/layout.h"

namespace devhal::detail::ipc {

std::atomic<Receipt>* Ledger::receipts() {
  return reinterpret_cast<std::atomic<Receipt>*>(reinterpret_cast<char*>(header_) + kHeaderBytes);
}

Receipt Ledger::issue_receipt() {
  const std::uint64_t serial = ++header_->receipts_issued;
  for (;;) {
    // Only the front of the table is touched, and it doubles when half of it is found taken.
    std::uint32_t used = header_->receipts_used;
    for (std::uint32_t tries = used == kReceipts ? used : used / 2; tries != 0; --tries) {
      const std::uint32_t place = header_->receipt_cursor++ % used;
      const Receipt receipt = kLive | ((serial * kReceipts + place) * kSeats + seat_);
      if (Receipt none = 0; receipts()[place].compare_exchange_strong(none, receipt)) {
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
  if (const Receipt receipt = issue_receipt()) return receipt;
  receive(entry, seat_);
  throw DeviceError(concat(kReceipts, " tensors in one process's shared memory are in flight, ",
                           "which is the most; receive some first"));
}

bool Ledger::receive_once(Entry entry, Receipt receipt) {
  const auto sender = static_cast<std::uint32_t>(receipt % kSeats);
  return receipt != 0 &&
         receipts()[receipt / kSeats % kReceipts].compare_exchange_strong(receipt, 0) &&
         receive(entry, sender);
}

void Ledger::cancel_receipts(std::uint32_t seat) {
  for (std::uint32_t place = 0; place < header_->receipts_used; ++place) {
    Receipt receipt = receipts()[place];
    if (receipt != 0 && receipt % kSeats == seat) {
      receipts()[place].compare_exchange_strong(receipt, 0);
    }
  }
}

}  // namespace devhal::detail::ipc
