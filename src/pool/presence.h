#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/use.h"
#include "pool/records.h"

// Whether a block's bytes have memory, and who outside the streams relies on that. It matters only
// for a block that `may_lack_memory`.

namespace devhal::detail {

/// Throws DeviceError if a use is of bytes that are asleep or not committed. `op` names the call.
void require_memory(const char* op, Uses uses);
/// The same under a `HistoryLock`, where the answer holds until the uses are recorded.
void require_memory_while_locked(const char* op, Uses uses);
/// Throws DeviceError for a reservation that has no address yet.
void require_address(const char* op, const Use& use);
/// "the MemPool 'weights' is asleep; ..."
std::string asleep_in(const Budget& budget);

/// The parts of a reservation's `range` that are not committed.
std::vector<ByteRange> uncommitted_in(Allocation& block, ByteRange range);

inline constexpr char kOpenAccess[] = "an open access";

/// Says, until its end, that code which no history knows of may touch some bytes. The caller keeps
/// the block alive.
class Loan {
 public:
  /// `holder` lives for ever, and names that code in messages. It is null only for a `Filling`.
  /// Throws as `require_memory` does.
  Loan(const char* op, const Use& use, const char* holder);
  ~Loan();
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

  // For these, the caller holds a `LoneHistoryLock`.
  /// The holder of a loan that overlaps `range`, or null. `only` picks one holder.
  static const char* holder_of(const Allocation& block, ByteRange range,
                               const char* only = nullptr);
  static bool runtime_holds(const Allocation& block);

 private:
  struct Terms {
    ByteRange range;
    const char* holder;
    unsigned fork_depth;
  };
  using Table = std::multimap<const Allocation*, Terms>;
  static Table& table();

  Table::iterator entry_;
};

/// Spans the runtime's own write to a new block from outside any stream. A sleep waits for its end.
class Filling {
 public:
  Filling(const char* op, const Use& use) {
    if (use.block->may_lack_memory) loan_.emplace(op, use, nullptr);
  }

 private:
  std::optional<Loan> loan_;
};

}  // namespace devhal::detail
