#include "base/lifecycle.h"

#include <pthread.h>

namespace devhal::detail {
namespace {

// The list changes only while the library loads.
constinit Participant* first = nullptr;
constinit Participant* last = nullptr;

[[gnu::constructor(101)]] void count_forks() {
  pthread_atfork(nullptr, nullptr, [] { ++forks_above; });
}

}  // namespace

Participant::Participant(LockRank rank) noexcept : rank_(rank), earlier_(last) {
  if (first == nullptr) pthread_atfork(prepare, [] { resume(false); }, [] { resume(true); });
  while (earlier_ != nullptr && earlier_->rank_ > rank) earlier_ = earlier_->earlier_;
  Participant*& link = earlier_ != nullptr ? earlier_->later_ : first;
  later_ = link;
  link = (later_ != nullptr ? later_->earlier_ : last) = this;
}

void Participant::prepare() noexcept {
  for (Participant* each = first; each != nullptr; each = each->later_) each->before_fork();
}

void Participant::resume(bool in_child) noexcept {
  for (Participant* each = last; each != nullptr; each = each->earlier_) each->after_fork(in_child);
  if (!in_child) return;
  for (Participant* each = last; each != nullptr; each = each->earlier_) each->restart_in_child();
}

void tell_participants_of_exit() noexcept {
  for (Participant* each = first; each != nullptr; each = each->later_) each->at_exit();
}

}  // namespace devhal::detail
