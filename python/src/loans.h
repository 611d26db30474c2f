#pragma once

#include <vector>

#include "devhal/tensor.h"

// A queued Python function holds its tensors by reference, since it may keep their views. To the
// pool such memory is live even when the user has dropped it, so the waits that bound run-ahead
// and come before out-of-memory are made here. Everything here needs the GIL.

namespace devhal::python {

/// Notes that a queued call holds one reference to each tensor, for the life of this object.
class Loan {
 public:
  Loan(const std::vector<Tensor>& reads, const std::vector<Tensor>& writes);
  ~Loan();
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

 private:
  std::vector<const void*> blocks_;
};

/// Waits for queued calls, oldest first, until they alone hold at most `bytes`.
void reclaim_loans(std::size_t bytes);

}  // namespace devhal::python
