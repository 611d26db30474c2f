#include "pool/pool.h"

#include <gtest/gtest.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include <algorithm>
#include <array>
#include <atomic>
#include <barrier>
#include <random>
#include <thread>

#include "drivers/cpu/memory/host_memory.h"
#include "pool/watched_memory.h"
#include "support/manual_timeline.h"
#include "tools/replay/replay.h"
#include "tools/replay/simulated_memory.h"

namespace devhal::detail {
namespace {

using testing::ManualTimeline;
using testing::WatchedMemory;

constexpr std::size_t kMiB = std::size_t{1} << 20;

/// An accelerator's timeline: work that has ended is not known to until someone asks.
class LaggingTimeline final : public Timeline {
 public:
  Point run() { return {this, ++submitted_}; }
  bool poll(std::uint64_t) noexcept override {
    ++polls;
    completed_ = submitted();
    return true;
  }
  void await(std::uint64_t seq) override { poll(seq); }

  int polls = 0;
};

class PoolTest : public ::testing::Test {
 protected:
  Allocation* take(std::size_t bytes) { return pool.allocate(bytes, nullptr, Readiness::now); }
  Allocation* take_in_order(std::size_t bytes) {
    return pool.allocate(bytes, &own, Readiness::in_order);
  }
  std::uintptr_t drop(Allocation* block, std::optional<Point> last_use = {}) {
    const std::uintptr_t address = block->address.flat();
    if (last_use) block->history.record(*last_use, {0, block->bytes}, Access::read);
    pool.free(block);
    return address;
  }
  std::string refusal(std::size_t bytes) {
    try {
      take(bytes);
    } catch (const OutOfMemoryError& error) {
      return error.what();
    }
    return "";
  }
  void TearDown() override { pool.validate(); }

  WatchedMemory memory{make_simulated_memory({}, 4096 * kMiB, true)};
  ManualTimeline own;
  ManualTimeline other;
  std::function<void()> collect = [] {};
  std::mutex growth;
  std::function<void(const Clock&)> await_any = [](const Clock& points) {
    points.begin()->timeline->await(points.begin()->seq);
  };
  bool may_wait = true;
  Pool pool{"test:0",
            memory,
            {},
            {[this](Shortage& shortage) { return shortage.rounds++ == 0 && (collect(), true); },
             {},
             &growth,
             [this](const Clock& points) { await_any(points); },
             [this] { return may_wait; }}};
};

TEST(CostlyPages, ALoopOverLargeAndSmallBlocksChangesASegmentToPagesOnce) {
  WatchedMemory memory(make_simulated_memory({.costly_pages = true}, 4096 * kMiB, true));
  Pool pool("test:0", memory, {});
  const auto take = [&](std::size_t bytes) {
    return pool.allocate(bytes, nullptr, Readiness::now);
  };
  Allocation* first = take(1024 * kMiB);
  EXPECT_EQ(memory.calls, 1U);
  pool.free(first);
  pool.free(take(1024 * kMiB));
  EXPECT_EQ(memory.calls, 1U);
  for (int round = 0; round < 20; ++round) {
    if (round == 10) memory.calls = 0;
    for (const std::size_t size : {100 * kMiB, 1024 * kMiB, 700 * kMiB}) pool.free(take(size));
  }
  EXPECT_EQ(memory.calls, 0U);
  EXPECT_EQ(pool.stats().peak_reserved, 1024 * kMiB);
}

TEST_F(PoolTest, AStreamTakesBackItsOwnPendingBlocksAndInheritsTheirUses) {
  for (const std::size_t bytes : {std::size_t{100}, 8 * kMiB}) {
    const Point use = own.submit();
    const std::uintptr_t address = drop(take_in_order(bytes), use);
    const Allocation* again = take_in_order(bytes);
    EXPECT_EQ(again->address.flat(), address);
    EXPECT_TRUE(again->history.pending().covers(use));
  }
}

TEST_F(PoolTest, PendingNeighboursJoinOnlyWhenARequestNeedsThem) {
  const std::array blocks{take(8 * kMiB), take(8 * kMiB), take(8 * kMiB)};
  const Point first = own.submit();
  const Point second = own.submit();
  const std::uintptr_t address = drop(blocks[0], first);
  drop(blocks[1], second);
  drop(blocks[2]);
  own.complete(first.seq);
  EXPECT_EQ(pool.stats().pending, 8 * kMiB);
  const Allocation* joined = take_in_order(20 * kMiB);
  EXPECT_EQ(joined->address.flat(), address);
  EXPECT_TRUE(joined->history.pending().covers(second));
  EXPECT_EQ(pool.stats().peak_reserved, 24 * kMiB);
}

TEST_F(PoolTest, ARunOfPendingBlocksIsNotCutUpWhenAShorterOneFits) {
  const std::array blocks{take(8 * kMiB), take(4 * kMiB), take(8 * kMiB),
                          take(kMiB),     take(6 * kMiB), take(kMiB)};
  for (const std::size_t i : {0, 1, 2}) drop(blocks[i], own.submit());
  const std::uintptr_t shorter = drop(blocks[4], own.submit());
  EXPECT_EQ(take_in_order(4 * kMiB)->address.flat(), shorter);
}

TEST_F(PoolTest, ItGrowsPastAnotherStreamsBlocksUntilTheRunAheadBound) {
  for (int i = 0; i < 20; ++i) {
    Allocation* block = take_in_order(64 * kMiB);
    EXPECT_EQ(block->history.pending().empty(), i < 5) << i;
    drop(block, other.submit());
  }
  EXPECT_EQ(pool.stats().peak_reserved, 320 * kMiB);
  take(100);
  EXPECT_EQ(other.completed(), 0U) << "the host was made to wait";
  take(64 * kMiB);
  EXPECT_GT(other.completed(), 0U);
  EXPECT_LT(other.completed(), other.submitted()) << "it waited for more than it needed";
}

TEST_F(PoolTest, OnlyAMissAsksTheDriverAboutPendingWork) {
  LaggingTimeline stream;
  take(1);
  drop(take(16 * kMiB));
  memory.calls = 0;
  for (std::size_t bytes = 1; bytes <= 16 * kMiB; bytes *= 2) {
    drop(pool.allocate(bytes, &stream, Readiness::in_order), stream.run());
  }
  EXPECT_EQ(stream.polls, 0);
  take(16 * kMiB);
  EXPECT_GT(stream.polls, 0);
  EXPECT_EQ(memory.calls, 0U);
}

TEST_F(PoolTest, OutOfMemoryComesAfterWaitingAndCollectingAndSaysWhatHoldsTheMemory) {
  pool.configure({.memory_limit = 100 * kMiB});
  Allocation* garbage = take(30 * kMiB);
  take(20 * kMiB);
  drop(take(50 * kMiB), other.submit());
  collect = [&] {
    if (garbage != nullptr) pool.free(std::exchange(garbage, nullptr));
  };
  Allocation* large = take(70 * kMiB);
  drop(take(4 * kMiB), other.submit());
  EXPECT_EQ(refusal(11 * kMiB),
            "test:0 is out of memory: asked for 11.00 MiB with 90.00 MiB live in 2 blocks, "
            "4.00 MiB pending, 6.00 MiB cached. Largest live blocks: 70.00 MiB, 20.00 MiB. "
            "The limit is 100.00 MiB. Free some memory, or raise memory_limit");
  drop(large);
  EXPECT_EQ(refusal(80 * kMiB), "");
}

TEST_F(PoolTest, AnAbsurdRequestIsRefusedAtOnce) {
  collect = [] { FAIL() << "no collection could help"; };
  for (const std::size_t bytes : {4097 * kMiB, SIZE_MAX / 2, SIZE_MAX - 100, SIZE_MAX}) {
    EXPECT_NE(refusal(bytes).find("The limit is 4.00 GiB"), std::string::npos);
  }
  EXPECT_EQ(memory.calls, 0U);
}

TEST_F(PoolTest, OtherSettingsCanChangeWhileLiveBlocksPassALoweredLimit) {
  Allocation* first = take(512);
  pool.configure({.memory_limit = 1024});
  Allocation* second = take(4096);  // From the page that the first pins.
  EXPECT_NO_THROW(pool.configure({.memory_limit = 1024, .cache_limit = 0}));
  EXPECT_THROW(pool.configure({.memory_limit = 2048}), ValueError);
  drop(first);
  drop(second);
}

TEST_F(PoolTest, ALimitNeedNotBeWholePagesAndCannotBeBelowWhatIsLive) {
  pool.configure({.memory_limit = 3 * kMiB});
  take(3 * kMiB);
  EXPECT_THROW(pool.configure({.memory_limit = 2 * kMiB}), ValueError);
  EXPECT_EQ(pool.stats().limit, 3 * kMiB);
}

TEST_F(PoolTest, ABlockThatFillsAnOddLimitPinsNothingLater) {
  pool.configure({.memory_limit = 101 * kMiB});
  drop(take(101 * kMiB));
  Allocation* first = take(40 * kMiB);
  take(10 * kMiB);
  drop(first);
  EXPECT_EQ(refusal(90 * kMiB), "");
}

TEST_F(PoolTest, AFullDeviceIsNamedAsTheCause) {
  Pool rival("test:1", memory, {});
  rival.allocate(4000 * kMiB, nullptr, Readiness::now);
  EXPECT_NE(refusal(100 * kMiB).find("but the device has 96.00 MiB free"), std::string::npos);
}

TEST_F(PoolTest, SegmentsServeWhenNoAddressesCanBeReserved) {
  memory.refuses_addresses = true;
  pool.configure({.memory_limit = 64 * kMiB});
  drop(take(40 * kMiB));
  EXPECT_EQ(refusal(60 * kMiB), "");
}

TEST_F(PoolTest, TheCacheLimitReleasesPendingBlocksOnceTheyComplete) {
  pool.configure({.cache_limit = 10 * kMiB});
  Allocation* busy = take(100 * kMiB);
  drop(take(200 * kMiB));
  EXPECT_EQ(memory.held(), 110 * kMiB);
  drop(busy, other.submit());
  EXPECT_EQ(memory.held(), 110 * kMiB);
  other.complete_all();
  EXPECT_EQ(pool.stats().reserved, 10 * kMiB);
}

TEST_F(PoolTest, TheGrowthMutexIsHeldForDriverCallsButNeverAwaitedByAFree) {
  const auto held_elsewhere = [&] {
    bool held = false;
    std::thread([&] { held = !std::unique_lock(growth, std::try_to_lock).owns_lock(); }).join();
    return held;
  };
  int losses = 0;
  memory.on_loss = [&](std::uintptr_t, std::size_t) { losses += held_elsewhere() ? 1 : 100; };
  pool.configure({.kind = PoolKind::none});
  Allocation* block = take(kMiB);
  Allocation* second = take(kMiB);
  {
    const std::lock_guard user(growth);
    std::thread([&] { pool.free(block); }).join();
    pool.free(second);
    EXPECT_EQ(losses, 0);
  }
  EXPECT_EQ(pool.stats().reserved, 0U);
  EXPECT_EQ(losses, 2);
}

TEST_F(PoolTest, ABlockOfExactSizeIsNotReusedByAnotherKind) {
  for (const PoolKind kind : {PoolKind::remap, PoolKind::segment, PoolKind::naive}) {
    for (const bool pending : {false, true}) {
      pool.configure({.kind = PoolKind::none});
      Allocation* exact = take(4000);
      pool.configure({.kind = kind, .memory_limit = 4096});
      drop(exact, pending ? std::optional(own.submit()) : std::nullopt);
      Allocation* rounded = take_in_order(4096);
      EXPECT_TRUE(memory.backs(rounded->address.flat(), 4096));
      drop(rounded);
      own.complete_all();
    }
  }
}

TEST_F(PoolTest, ARequestGoesOnOnceAnyStreamHasFreedEnough) {
  pool.configure({.memory_limit = 100 * kMiB});
  const std::array blocks{take(2 * kMiB), take(2 * kMiB), take(80 * kMiB)};
  const Point enough = other.submit();
  drop(blocks[0], own.submit());
  drop(blocks[1], other.submit());
  drop(blocks[2], enough);
  await_any = [&](const Clock& points) {
    for (const Point& point : points) {
      if (point.timeline == &other) other.await(point.seq);
    }
  };
  take(90 * kMiB);
  EXPECT_EQ(own.completed(), 0U);
  EXPECT_EQ(other.completed(), enough.seq);
}

TEST_F(PoolTest, AThreadThatMayNotWaitGrowsPastTheRunAheadBoundUpToTheLimit) {
  pool.configure({.memory_limit = 311 * kMiB});
  drop(take(300 * kMiB), other.submit());
  may_wait = false;
  take(2 * kMiB);
  take(9 * kMiB);
  EXPECT_EQ(other.completed(), 0U);
  EXPECT_EQ(pool.stats().reserved, 311 * kMiB);
}

TEST_F(PoolTest, JoiningManyPendingBlocksTakesLinearWork) {
  std::vector<Allocation*> blocks(4096);  // They fill a page.
  for (Allocation*& block : blocks) block = take(512);
  std::shuffle(blocks.begin() + 1024, blocks.end(), std::mt19937(1));
  for (std::size_t i = 0; i < blocks.size(); ++i)
    drop(blocks[i], (i < 1024 ? other : own).submit());
  for (int i = 0; i < 1000; ++i)
    EXPECT_FALSE(take_in_order(1024)->history.pending().covers({&other, 0}));
  EXPECT_LT(pool.visits(), 4 * blocks.size());
  EXPECT_EQ(pool.stats().reserved, 2 * kMiB);
}

TEST_F(PoolTest, FreesUnderACacheLimitTakeLinearWork) {
  for (const PoolKind kind : {PoolKind::remap, PoolKind::segment, PoolKind::none}) {
    pool.configure({.kind = kind, .cache_limit = 0});
    std::vector<Allocation*> blocks(1000);
    for (Allocation*& block : blocks) block = take(512);
    const std::size_t before = pool.visits();
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      drop(blocks[i], i % 2 == 0 ? std::optional(own.submit()) : std::nullopt);
    }
    EXPECT_LT(pool.visits() - before, 4 * blocks.size());
    own.complete_all();
    EXPECT_EQ(pool.stats().reserved, 0U);
  }
}

TEST_F(PoolTest, MxnetsKindsRoundAsItDoesAndNeverSplit) {
  const auto reserved_for = [&](PoolKind kind, std::size_t bytes) {
    pool.configure({.kind = kind});
    const std::size_t before = pool.stats().reserved;
    drop(take(bytes));
    return pool.stats().reserved - before;
  };
  EXPECT_EQ(reserved_for(PoolKind::naive, 2 * kMiB + 1), 4 * kMiB);
  EXPECT_EQ(reserved_for(PoolKind::naive, 3 * kMiB), 0U);
  EXPECT_EQ(reserved_for(PoolKind::naive, 1), 4096U);
  EXPECT_EQ(reserved_for(PoolKind::naive, 9000), 12288U);
  EXPECT_EQ(reserved_for(PoolKind::round, 33 * kMiB), 48 * kMiB);
  EXPECT_EQ(reserved_for(PoolKind::round, 9 * kMiB), 16 * kMiB);
  EXPECT_EQ(reserved_for(PoolKind::round, 5000), 8192U);
  EXPECT_EQ(reserved_for(PoolKind::round, 1), 4096U);
  // A miss that would leave under 5% of the device free drops the cache first.
  take(3840 * kMiB);
  EXPECT_EQ(pool.stats().idle, 0U);
}

TEST_F(PoolTest, ABlockThatNeedsPagesGoesWhereItPinsTheFewest) {
  Allocation* between_pages = take(4 * kMiB);
  take(3 * kMiB);
  Allocation* after_half_a_page = take(5 * kMiB);
  take(2 * kMiB);
  drop(between_pages);
  const std::uintptr_t thrifty = drop(after_half_a_page);
  pool.empty_cache();
  const std::size_t before = pool.stats().reserved;
  EXPECT_EQ(take(3 * kMiB)->address.flat(), thrifty);
  EXPECT_EQ(pool.stats().reserved, before + 2 * kMiB);
}

TEST_F(PoolTest, LargeAndSmallBlocksThatTakeTurnsMoveNoPages) {
  Workload round;
  std::array<std::size_t, 256> parts{};
  for (std::size_t& part : parts) part = round.allocate(kMiB / 4);
  for (const std::size_t part : parts) round.free(part);
  round.allocate(60 * kMiB);
  play(round, pool, false);
  memory.calls = 0;
  play(round, pool, false);
  EXPECT_EQ(memory.calls, 0U);
  EXPECT_EQ(pool.stats().peak_reserved, 64 * kMiB);
}

TEST_F(PoolTest, ALoopStaysTightAtFirstAndSettlesInTheEnd) {
  // A queue of uneven blocks leaves gaps, so each round must move pages or use more memory.
  Workload round;
  std::mt19937 random(1);
  std::array<std::size_t, 40> queue{};
  for (std::size_t i = 0; i < 150; ++i) {
    std::size_t& slot = queue[i % queue.size()];
    if (i >= queue.size()) round.free(slot);
    slot = round.allocate((1 + random() % 20) * 2 * kMiB);
  }
  const auto live = static_cast<double>(round.peak_live());
  const auto run = [&](int rounds) {
    for (int i = 0; i < rounds; ++i) play(round, pool, false);
    return static_cast<double>(pool.stats().peak_reserved) / live;
  };
  EXPECT_LE(run(20), 1.03 + 16 * kMiB / live);
  EXPECT_LE(run(80), 1.15);
  memory.calls = 0;
  run(20);
  EXPECT_EQ(memory.calls, 0U);
}

TEST(Replay, EventsThatDoNotPairUpAreRefused) {
  using Events = std::vector<AllocationEvent>;
  EXPECT_EQ(peak_live(Events{{0, 8}, {1, 4}, {0, 0}, {0, 2}}), 12U);
  EXPECT_THROW(peak_live(Events{{0, 0}}), ValueError);
  EXPECT_THROW(peak_live(Events{{0, 8}, {0, 8}}), ValueError);
  EXPECT_THROW(peak_live(Events{{1, 8}}), ValueError);
}

TEST(PoolThreads, BlocksCrossThreadsIntactAndThePeakIsExact) {
  constexpr int kThreads = 4;
  const auto memory = cpu::make_host_memory();
  Pool pool("cpu:0", *memory, {});
  std::array<std::atomic<Allocation*>, 16> heap_kind{};
  const auto check_and_free = [&](Allocation* block) {
    if (block == nullptr) return;
    EXPECT_EQ(*block->address.pointer<std::size_t>(), block->bytes);
    pool.free(block);
  };
  std::barrier together(kThreads);
  const auto work = [&](unsigned seed) {
    std::mt19937 random(seed);
    if (seed % 2 == 1) pool.spread();
    for (int i = 0; i < 4000; ++i) {
      const std::size_t bytes = 8 + random() % (i % 16 == 0 ? 4 * kMiB : 3000);
      Allocation* block = pool.allocate(bytes, nullptr, Readiness::now);
      *block->address.pointer<std::size_t>() = bytes;
      check_and_free(heap_kind[random() % heap_kind.size()].exchange(block));
      if (i % 1000 == 0) pool.empty_cache();
    }
    together.arrive_and_wait();
    for (auto& slot : heap_kind) check_and_free(slot.exchange(nullptr));
    together.arrive_and_wait();
    Allocation* block = pool.allocate(50 * kMiB, nullptr, Readiness::now);
    together.arrive_and_wait();
    pool.free(block);
  };
  {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (unsigned seed = 0; seed < kThreads; ++seed) threads.emplace_back(work, seed);
  }
  pool.validate();
  pool.empty_cache();
  EXPECT_EQ(pool.stats().peak_allocated, 50 * kMiB * kThreads);
  EXPECT_EQ(pool.stats().reserved, 0U);
}

#ifdef __SANITIZE_ADDRESS__
TEST(PoolDeathTest, AddressSanitizerSeesFreeBlocksButNotPendingOnes) {
  const auto memory = cpu::make_host_memory();
  ManualTimeline stream;
  Pool pool("cpu:0", *memory, {});
  Allocation* block = pool.allocate(100, nullptr, Readiness::now);
  auto* bytes = block->address.pointer<volatile char>();
  EXPECT_DEATH(bytes[100] = 1, "use-after-poison");
  block->history.fence(stream.submit());
  pool.free(block);
  bytes[99] = 1;
  stream.complete_all();
  pool.stats();
  EXPECT_DEATH(bytes[0] = 1, "use-after-poison");
}

TEST(PoolDeathTest, AFreeWithoutAPoolPoisonsNoNeighbour) {
  struct OneBuffer final : MemorySource {
    Traits traits() const override { return {.host_visible = true}; }
    MemoryInfo info() override { return {kMiB, kMiB}; }
    std::uintptr_t allocate(std::size_t /*bytes*/) override { return address_of(&bytes).flat(); }
    void release(std::uintptr_t /*handle*/, std::size_t /*bytes*/) noexcept override {}

    alignas(256) std::array<char, 512> bytes{};
  } memory;
  Pool pool("cpu:0", memory, {.kind = PoolKind::none});
  pool.free(pool.allocate(40, nullptr, Readiness::now));
  EXPECT_EQ(__asan_region_is_poisoned(&memory.bytes, memory.bytes.size()), nullptr);
}
#endif

}  // namespace
}  // namespace devhal::detail
