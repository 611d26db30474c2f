#include "tools/snapshot/recorder.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "base/lifecycle.h"
#include "base/spin.h"
#include "pool/stats.h"

namespace devhal::detail {
namespace {

using Kind = MemoryEvent::Op;

/// Guards every recorder's log. It comes after the arenas' locks.
constinit SpinLock logs_lock;
HeldAcrossFork recorder_across_fork(logs_lock);

std::int64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

struct HashAddress {
  std::size_t operator()(Address address) const noexcept { return address.flat() / kGrain; }
};

/// What each site holds now, and what it held at the peak. A new peak copies nothing: a site saves
/// its share when it first changes after one.
class Shares {
 public:
  void add(const Span& block) {
    MemoryPeak::Share& share = changing(block.site);
    share.bytes += charge_of(block.bytes);
    ++share.blocks;
    live_ += charge_of(block.bytes);
  }

  void remove(const Span& block) {
    MemoryPeak::Share& share = changing(block.site);
    share.bytes -= charge_of(block.bytes);
    --share.blocks;
    live_ -= charge_of(block.bytes);
  }

  void note_if_peak(std::int64_t time, std::uint64_t events) {
    if (live_ <= peak_.bytes) return;
    peak_.time = time;
    peak_.events = events;
    peak_.bytes = live_;
  }

  MemoryPeak peak() const {
    MemoryPeak peak = peak_;
    for (const auto& [site, entry] : by_site_) {
      const MemoryPeak::Share& share = entry.saved_at == peak_.bytes ? entry.saved : entry.current;
      if (share.blocks != 0) peak.shares.push_back({site, share.bytes, share.blocks});
    }
    std::ranges::sort(peak.shares, [](const auto& a, const auto& b) {
      return a.bytes != b.bytes ? a.bytes > b.bytes : a.site < b.site;
    });
    return peak;
  }

 private:
  struct Entry {
    MemoryPeak::Share current{};
    MemoryPeak::Share saved{};
    std::size_t saved_at = 0;  ///< The height of the peak that `saved` belongs to.
  };

  MemoryPeak::Share& changing(std::uint32_t site) {
    Entry& entry = by_site_[site];
    if (entry.saved_at != peak_.bytes) entry = {entry.current, entry.current, peak_.bytes};
    return entry.current;
  }

  std::unordered_map<std::uint32_t, Entry> by_site_;
  std::size_t live_ = 0;
  MemoryPeak peak_;
};

}  // namespace

class Recorder::Log {
 public:
  explicit Log(const std::vector<Span>& blocks) {
    for (const Span& block : blocks) {
      live_[block.address] = block;
      shares_.add(block);
    }
    shares_.note_if_peak(began_, 0);
  }

  std::size_t limit() const { return limit_; }
  void set_limit(std::size_t events) {
    limit_ = events;
    for (; events_.size() > limit_; ++dropped_) events_.pop_front();
  }

  void append(Kind op, const Span& span, std::uint32_t caller) {
    events_.push_back({now(), span, caller, op});
    set_limit(limit_);
  }

  void allocate(const Span& block) {
    if (const auto [entry, added] = live_.try_emplace(block.address, block); !added) {
      free(block.address, 0);  // Another thread was taking or freeing it as the recording began.
      live_[block.address] = block;
    }
    append(Kind::alloc, block, block.site);
    shares_.add(block);
    shares_.note_if_peak(events_.back().time, dropped_ + events_.size());
  }

  void free(Address address, std::uint32_t caller) {
    if (!sleeping_sites_.empty()) sleeping_sites_.erase(address);
    const auto entry = live_.extract(address);
    if (!entry) return;
    append(Kind::free, entry.mapped(), caller);
    shares_.remove(entry.mapped());
  }

  /// A sleeping block counts as freed, but keeps its site for when it wakes.
  void sleep(Address address, std::uint32_t caller) {
    const auto entry = live_.find(address);
    if (entry == live_.end()) return;
    const std::uint32_t site = entry->second.site;
    free(address, caller);
    sleeping_sites_[address] = site;
  }

  void wake(Span block) {
    if (const auto site = sleeping_sites_.extract(block.address)) block.site = site.mapped();
    allocate(block);
  }

  /// Its own blocks, rather than the pool's, since other threads may be between the two. It drops
  /// those that the pool lacks: their frees were under way as the recording began.
  std::vector<Span> blocks(const std::vector<Span>& in_pool) {
    std::unordered_set<Address, HashAddress> addresses;
    for (const Span& block : in_pool) addresses.insert(block.address);
    std::vector<Span> blocks;
    blocks.reserve(live_.size());
    for (const auto& [address, block] : live_) blocks.push_back(block);
    std::erase_if(blocks, [&](const Span& block) {
      const bool gone = !addresses.contains(block.address);
      if (gone) free(block.address, 0);
      return gone;
    });
    sort_by_address(blocks);
    return blocks;
  }

  PoolRecording recording() const {
    return {began_, limit_, dropped_, {events_.begin(), events_.end()}, shares_.peak()};
  }

 private:
  const std::int64_t began_ = now();
  std::size_t limit_ = 0;
  std::uint64_t dropped_ = 0;
  std::deque<MemoryEvent> events_;
  std::unordered_map<Address, Span, HashAddress> live_;
  std::unordered_map<Address, std::uint32_t, HashAddress> sleeping_sites_;
  Shares shares_;
};

Recorder::Recorder(std::uint32_t (*call_site)() noexcept) : call_site_(call_site) {}

Recorder::~Recorder() = default;

template <class Change>
void Recorder::change(const Change& change) noexcept {
  const std::lock_guard lock(logs_lock);
  try {
    if (log_) change(*log_);
  } catch (const std::exception&) {
    on_ = false;
    log_.reset();
  }
}

void Recorder::set_limit(std::size_t events, Pool* pool) {
  const auto apply = [&](const Occupancy& occupancy, const MemoryStats& /*stats*/) {
    const std::lock_guard lock(logs_lock);
    if (events == 0) log_.reset();
    if (events != 0 && !log_) log_ = std::make_unique<Log>(occupancy.blocks);
    if (log_) log_->set_limit(events);
    on_ = log_ != nullptr;
  };
  pool != nullptr&& events != 0 && !on() ? pool->inspect(apply) : apply({}, {});
}

PoolContents Recorder::contents_of(Pool& pool) {
  PoolContents contents;
  pool.inspect([&](Occupancy occupancy, const MemoryStats& stats) {
    contents.stats = stats;
    contents.now = std::move(occupancy);
    const std::lock_guard lock(logs_lock);
    if (!log_) return;
    contents.now.blocks = log_->blocks(contents.now.blocks);
    contents.recording = log_->recording();
  });
  return contents;
}

void Recorder::note(PoolChange what, Address address, std::size_t bytes,
                    const PoolName& pool) noexcept {
  if (!on()) return;
  if (what == PoolChange::allocated) {
    change([block = Span{address, bytes, call_site_(), pool}](Log& log) { log.allocate(block); });
  } else if (what == PoolChange::slept) {
    change([&, caller = call_site_()](Log& log) { log.sleep(address, caller); });
  } else if (what == PoolChange::woke) {
    change([&](Log& log) { log.wake({address, bytes, 0, pool}); });
  } else if (what == PoolChange::freeing) {
    change([&, caller = call_site_()](Log& log) { log.free(address, caller); });
  } else if ((what == PoolChange::reserved || what == PoolChange::released) && bytes != 0) {
    const Kind op = what == PoolChange::reserved ? Kind::reserve : Kind::release;
    change([&](Log& log) { log.append(op, {address, bytes}, 0); });
  } else if (what == PoolChange::restarted) {
    change([&](const Log& old) {
      auto log = std::make_unique<Log>(std::vector<Span>());
      log->set_limit(old.limit());
      log_ = std::move(log);
    });
  }
}

void Recorder::ran_out(std::size_t bytes) noexcept {
  if (!on()) return;
  change(
      [&, site = call_site_()](Log& log) { log.append(Kind::out_of_memory, {{}, bytes}, site); });
}

}  // namespace devhal::detail
