// Random programs, checked after every step against a reference that only remembers who holds
// which bytes and which work still uses them.

#include <gtest/gtest.h>

#include <array>
#include <cstring>
#include <random>
#include <vector>

#include "drivers/cpu/memory/host_memory.h"
#include "pool/pool.h"
#include "pool/watched_memory.h"
#include "support/manual_timeline.h"
#include "tools/replay/simulated_memory.h"

namespace devhal::detail {
namespace {

using testing::ManualTimeline;
using testing::WatchedMemory;

constexpr std::size_t kMiB = std::size_t{1} << 20;
constexpr std::size_t kLimit = 96 * kMiB;

std::size_t rounded(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

struct Stretch {
  std::uintptr_t address;
  std::size_t bytes;

  bool overlaps(Stretch other) const {
    return address < other.address + other.bytes && other.address < address + bytes;
  }
};

class Program {
 public:
  Program(WatchedMemory& memory, PoolKind kind, unsigned seed, std::size_t scale = 1)
      : memory_(memory),
        scale_(scale),
        settings_{.kind = kind, .memory_limit = scale * kLimit},
        pool_("test:0", memory, settings_),
        random_(seed) {
    memory.on_loss = [this](std::uintptr_t address, std::size_t bytes) {
      for (const Live& live : live_) EXPECT_FALSE(live.stretch.overlaps({address, bytes}));
      for (const Use& use : uses_) {
        EXPECT_TRUE(use.point.complete() || !use.stretch.overlaps({address, bytes}));
      }
    };
  }
  ~Program() {
    memory_.on_loss = [](std::uintptr_t, std::size_t) {};
  }

  void run(int steps, bool reconfigures) {
    for (int step = 0; step < steps && !::testing::Test::HasFailure(); ++step) {
      const std::size_t dice = pick(200);
      if (dice < 95) {
        allocate();
      } else if (dice < 175) {
        if (!live_.empty()) free(pick(live_.size()));
      } else if (dice < 194) {
        ManualTimeline& stream = streams_[pick(streams_.size())];
        stream.complete(stream.submitted() - pick(stream.submitted() - stream.completed() + 1));
      } else if (dice < 196) {
        pool_.reset_peak_allocated();
        peak_ = allocated_;
      } else if (dice < 197) {
        pool_.empty_cache();
      } else if (reconfigures) {
        reconfigure();
      }
      pool_.validate();
      if (pick(8) == 0) check_stats();  // Not always, as it empties the quick lists.
    }
    while (!live_.empty()) free(0);
    for (ManualTimeline& stream : streams_) stream.complete_all();
    pool_.empty_cache();
    check_stats();
    EXPECT_EQ(memory_.held(), 0U);
  }

  int refusals = 0;

 private:
  struct Live {
    Allocation* block;
    Stretch stretch;
    std::uint8_t pattern;
  };
  struct Use {
    Stretch stretch;
    Point point;
  };

  std::size_t pick(std::size_t choices) { return random_() % choices; }

  void allocate() {
    constexpr std::array<std::size_t, 5> kScales{1500, 70'000, kMiB, 5 * kMiB, 30 * kMiB};
    const std::size_t bytes = 1 + pick(scale_ * kScales[pick(kScales.size())]);
    const std::size_t stream = pick(streams_.size() + 1);
    const Readiness readiness = pick(3) == 0 ? Readiness::now : Readiness::in_order;
    const bool injected_before = memory_.fallible_calls > memory_.failing_call;
    Allocation* block = nullptr;
    try {
      block =
          pool_.allocate(bytes, stream < streams_.size() ? &streams_[stream] : nullptr, readiness);
    } catch (const DeviceError&) {
      ++refusals;
      const bool injected = !injected_before && memory_.fallible_calls > memory_.failing_call;
      EXPECT_TRUE(injected || !must_fit(bytes)) << bytes << " bytes were refused";
      return;
    }
    const Stretch stretch{block->address.flat(), bytes + memory_.traits().padding};
    EXPECT_EQ(block->bytes, bytes);
    EXPECT_EQ(stretch.address % 256, 0U);
    ASSERT_TRUE(memory_.backs(stretch.address, stretch.bytes));
    for (const Live& other : live_) ASSERT_FALSE(other.stretch.overlaps(stretch));

    const Clock inherited = block->history.pending();
    EXPECT_TRUE(readiness == Readiness::in_order || inherited.empty());
    std::erase_if(uses_, [](const Use& use) { return use.point.complete(); });
    for (const Use& use : uses_) {
      EXPECT_TRUE(!use.stretch.overlaps(stretch) || inherited.covers(use.point));
    }
    live_.push_back({block, stretch, static_cast<std::uint8_t>(random_())});
    for_each_probe(live_.back(), [&](std::uint8_t& byte) { byte = live_.back().pattern; });
    allocated_ += rounded(bytes, 512);
    peak_ = std::max(peak_, allocated_);
  }

  void free(std::size_t index) {
    const Live live = live_[index];
    live_.erase(live_.begin() + static_cast<std::ptrdiff_t>(index));
    for_each_probe(live, [&](const std::uint8_t& byte) { EXPECT_EQ(byte, live.pattern); });
    for (std::size_t uses = pick(3); uses != 0; --uses) {
      const Point point = streams_[pick(streams_.size())].submit();
      live.block->history.record(point, {0, live.block->bytes}, Access::read);
      uses_.push_back({live.stretch, point});
    }
    allocated_ -= rounded(live.block->bytes, 512);
    const std::size_t calls = memory_.calls;
    pool_.free(live.block);
    if (!ever_trimmed_ && settings_.kind != PoolKind::none) {
      EXPECT_EQ(memory_.calls, calls);
    }
  }

  void reconfigure() {
    switch (pick(3)) {
      case 0: settings_.kind = static_cast<PoolKind>(pick(5)); break;
      case 1:
        settings_.cache_limit = pick(2) == 0 ? Settings::kDefaultLimit : pick(20 * kMiB);
        break;
      default: pool_.spread();
    }
    pool_.configure(settings_);
    ever_trimmed_ = true;
  }

  /// The promise of the remapping pool.
  bool must_fit(std::size_t bytes) const {
    if (settings_.kind != PoolKind::remap || ever_trimmed_ || !memory_.virtual_memory() ||
        memory_.fallible_calls > memory_.failing_call) {
      return false;
    }
    const auto traits = memory_.traits();
    std::set<std::uintptr_t> pages;
    for (const Live& live : live_) {
      const std::uintptr_t last = live.stretch.address + live.stretch.bytes - 1;
      for (auto page = live.stretch.address / traits.page_size; page <= last / traits.page_size;) {
        pages.insert(page++);
      }
    }
    return pages.size() * traits.page_size + bytes + traits.padding <= settings_.memory_limit;
  }

  /// The ends of a block, and a byte in each of its pages.
  template <class Visit>
  void for_each_probe(const Live& live, Visit visit) const {
    if (!memory_.traits().host_visible) return;
    auto* bytes = reinterpret_cast<std::uint8_t*>(live.stretch.address);
    for (std::size_t at = 0; at < live.stretch.bytes; at += kMiB) visit(bytes[at]);
    visit(bytes[live.stretch.bytes - 1]);
  }

  void check_stats() {
    const MemoryStats stats = pool_.stats();
    EXPECT_EQ(stats.allocated, allocated_);
    EXPECT_EQ(stats.peak_allocated, peak_);
    EXPECT_EQ(stats.reserved, memory_.held());
    EXPECT_LE(stats.peak_reserved, settings_.memory_limit);
    EXPECT_LE(stats.allocated + stats.pending, stats.reserved);
    std::size_t listed = 0;
    for (const MemorySegment& segment : pool_.segments()) listed += segment.bytes;
    EXPECT_EQ(listed, stats.reserved);
  }

  WatchedMemory& memory_;
  std::size_t scale_;
  std::array<ManualTimeline, 3> streams_;
  PoolSettings settings_;
  Pool pool_;
  std::mt19937_64 random_;
  std::vector<Live> live_;
  std::vector<Use> uses_;
  std::size_t allocated_ = 0;
  std::size_t peak_ = 0;
  bool ever_trimmed_ = false;
};

constexpr std::array kKinds{PoolKind::remap, PoolKind::segment, PoolKind::naive, PoolKind::round,
                            PoolKind::none};

TEST(PoolProperty, EveryKindAgreesWithTheReference) {
  int refusals = 0;
  for (unsigned seed = 0; seed < 20 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    // Drivers differ: some have no virtual memory, larger pages or padding.
    WatchedMemory memory(make_simulated_memory(
        {.page_size = (seed % 3 == 2 ? 4 : 2) * kMiB, .padding = seed % 2 * std::size_t{32}},
        1024 * kMiB, seed != 7));
    Program program(memory, kKinds[seed < 12 ? 0 : seed % 4 + 1], seed);
    program.run(1000, false);
    refusals += program.refusals;
  }
  EXPECT_GT(refusals, 0) << "the limit was never reached";
}

TEST(PoolProperty, SegmentsForLargeBlocksKeepThePromiseOfPages) {
  for (unsigned seed = 0; seed < 24 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    WatchedMemory memory(make_simulated_memory(
        {.padding = seed % 2 * std::size_t{32}, .costly_pages = true, .knows_free = seed % 3 != 0},
        seed % 4 == 0 ? 8 * kLimit : 1024 * kMiB, true));
    Program(memory, PoolKind::remap, seed, 8).run(300, seed % 6 == 5);
  }
}

TEST(PoolProperty, SettingsAndArenasMayChangeUnderLiveBlocks) {
  for (unsigned seed = 0; seed < 8 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    WatchedMemory memory(make_simulated_memory({}, 1024 * kMiB, true));
    Program(memory, PoolKind::remap, seed).run(1500, true);
  }
}

TEST(PoolProperty, LiveDataSurvivesWhileRealPagesMove) {
  WatchedMemory memory(cpu::make_host_memory());
  Program(memory, PoolKind::remap, 1).run(1000, false);
  EXPECT_GT(memory.moved_bytes, kLimit);
}

TEST(PoolProperty, NothingIsLostWhenAnyOneDriverCallFails) {
  for (const PoolKind kind : {PoolKind::remap, PoolKind::segment}) {
    for (const auto failure :
         {WatchedMemory::Failure::refusal, WatchedMemory::Failure::exception}) {
      std::size_t call = 0;
      for (bool reached = true; reached && !HasFailure(); ++call) {
        SCOPED_TRACE(call);
        WatchedMemory memory(make_simulated_memory({}, 1024 * kMiB, true));
        memory.failing_call = call;
        memory.failure = failure;
        Program(memory, kind, 3).run(200, false);
        reached = memory.fallible_calls > call;
      }
      EXPECT_GT(call, 5U);
    }
  }
}

}  // namespace
}  // namespace devhal::detail
