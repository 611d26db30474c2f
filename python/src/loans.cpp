#include "loans.h"

#include <algorithm>
#include <cstdint>
#include <unordered_map>

#include "devhal/detail/frontend.h"

namespace devhal::python {
namespace {

struct Lent {
  Tensor tensor;
  std::size_t loans = 0;
  std::uint64_t latest = 0;
};

struct Ledger {
  std::unordered_map<const void*, Lent> blocks;
  std::size_t bytes = 0;
  std::uint64_t loans_made = 0;
};

Ledger& ledger() {
  static auto* const state = new Ledger;
  return *state;
}

}  // namespace

Loan::Loan(const std::vector<Tensor>& reads, const std::vector<Tensor>& writes) {
  Ledger& state = ledger();
  for (const auto* tensors : {&reads, &writes}) {
    for (const Tensor& tensor : *tensors) {
      const detail::BlockInfo block = detail::block_of(tensor);
      if (block.identity == nullptr) continue;
      Lent& lent = state.blocks.try_emplace(block.identity, Lent{tensor}).first->second;
      if (lent.loans++ == 0) state.bytes += block.bytes;
      lent.latest = ++state.loans_made;
      blocks_.push_back(block.identity);
    }
  }
}

Loan::~Loan() {
  Ledger& state = ledger();
  for (const void* identity : blocks_) {
    const auto entry = state.blocks.find(identity);
    if (--entry->second.loans != 0) continue;
    state.bytes -= detail::block_of(entry->second.tensor).bytes;
    const auto dropped = state.blocks.extract(entry);  // Freeing may run an importer's Python code.
  }
}

void reclaim_loans(std::size_t bytes) {
  if (ledger().bytes <= bytes) return;
  std::vector<Lent> abandoned;
  std::size_t held = 0;
  for (const auto& [identity, lent] : ledger().blocks) {
    const detail::BlockInfo block = detail::block_of(lent.tensor);
    if (block.references != lent.loans + 1) continue;
    abandoned.push_back(lent);
    held += block.bytes;
  }
  std::ranges::sort(abandoned, {}, &Lent::latest);
  for (const Lent& lent : abandoned) {
    if (held <= bytes) break;
    detail::await_uses(lent.tensor);
    held -= detail::block_of(lent.tensor).bytes;
  }
}

}  // namespace devhal::python
