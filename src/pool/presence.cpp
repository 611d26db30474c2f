#include "pool/presence.h"

#include <algorithm>

#include "base/lifecycle.h"
#include "base/text.h"
#include "devhal/error.h"

namespace devhal::detail {
namespace {

constexpr const char* kNoAddress =
    "the tensor is not committed at all, and since pages cannot move here it has no address "
    "either; "
    "commit() some of it first";

std::vector<ByteRange> gaps_in(const Allocation& block, ByteRange range) {
  std::vector<ByteRange> gaps;
  std::size_t at = range.begin;
  block.reservation->committed.visit(range, [&](ByteRange bytes, bool /*committed*/) {
    if (at < bytes.begin) gaps.push_back({at, bytes.begin});
    at = bytes.end;
  });
  if (at < range.end) gaps.push_back({at, range.end});
  return gaps;
}

/// Why a use cannot be made; empty if it can. The block is locked.
std::string obstacle_to(const Use& use) {
  const Allocation& block = *use.block;
  if (block.asleep) return asleep_in(*block.sub_pool->budget);
  if (block.reservation == nullptr) return {};
  if (use.base.handle == 0) return kNoAddress;
  if (use.partial) return {};
  const std::vector<ByteRange> gaps = gaps_in(block, use.range);
  if (gaps.empty()) return {};
  return concat("bytes ", gaps[0].begin, " to ", gaps[0].end, " of a tensor of ", block.bytes,
                " are not committed; commit() them, or use a view of the committed part");
}

/// An error's constructor takes a lock, so this is never called under a `LoneHistoryLock`.
void refuse_if(const char* op, const std::string& obstacle) {
  if (!obstacle.empty()) throw DeviceError(concat(op, ": ", obstacle));
}

}  // namespace

std::string asleep_in(const Budget& budget) {
  return concat("the MemPool ", quoted(*budget.name), " is asleep; wake() it first");
}

std::vector<ByteRange> uncommitted_in(Allocation& block, ByteRange range) {
  const LoneHistoryLock lock(block);
  return gaps_in(block, range);
}

void require_memory(const char* op, Uses uses) {
  for (const Use& use : uses) {
    if (!use.block->may_lack_memory) continue;
    std::string obstacle;
    {
      const LoneHistoryLock lock(*use.block);
      obstacle = obstacle_to(use);
    }
    refuse_if(op, obstacle);
  }
}

void require_memory_while_locked(const char* op, Uses uses) {
  for (const Use& use : uses) refuse_if(op, obstacle_to(use));
}

void require_address(const char* op, const Use& use) {
  if (use.base.handle == 0 && use.block->reservation != nullptr) refuse_if(op, kNoAddress);
}

/// `LoneHistoryLock::all` guards it.
Loan::Table& Loan::table() {
  static auto* const loans = new Table;
  return *loans;
}

Loan::Loan(const char* op, const Use& use, const char* holder) {
  std::string obstacle;
  {
    const LoneHistoryLock lock(*use.block);
    obstacle = obstacle_to(use);
    if (obstacle.empty())
      entry_ = table().emplace(use.block, Terms{use.range, holder, fork_depth()});
  }
  refuse_if(op, obstacle);
}

Loan::~Loan() {
  const std::lock_guard lock(LoneHistoryLock::all);
  table().erase(entry_);
}

const char* Loan::holder_of(const Allocation& block, ByteRange range, const char* only) {
  for (auto [loan, end] = table().equal_range(&block); loan != end; ++loan) {
    const char* const holder = loan->second.holder;
    if (holder != nullptr && (only == nullptr || holder == only) &&
        loan->second.range.overlaps(range))
      return holder;
  }
  return nullptr;
}

bool Loan::runtime_holds(const Allocation& block) {
  const auto [first, end] = table().equal_range(&block);
  // A forked child has none of the threads that would end its parent's.
  return std::any_of(first, end, [](const Table::value_type& loan) {
    return loan.second.holder == nullptr && loan.second.fork_depth == fork_depth();
  });
}

}  // namespace devhal::detail
