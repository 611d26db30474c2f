#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <random>
#include <set>
#include <thread>
#include <vector>

#include "pool/pool.h"
#include "pool/stats.h"
#include "tools/replay/simulated_memory.h"
#include "tools/snapshot/recorder.h"

namespace devhal::detail {
namespace {

using Kind = MemoryEvent::Op;

thread_local std::uint32_t site = 0;

/// An occupancy as plain sets, on which events are played forwards.
struct Model {
  explicit Model(const Occupancy& occupancy) {
    for (const Span& segment : occupancy.segments) apply(Kind::reserve, segment);
    for (const Span& block : occupancy.blocks) apply(Kind::alloc, block);
  }

  void apply(Kind op, const Span& span) {
    const std::uintptr_t address = span.address.flat();
    if (op == Kind::alloc) {
      EXPECT_TRUE(blocks.emplace(address, std::pair(span.bytes, span.site)).second);
    } else if (op == Kind::free) {
      EXPECT_EQ(blocks.erase(address), 1U);
    } else {
      for (const std::uintptr_t edge : {address, address + span.bytes}) {
        const int step = (edge == address) == (op == Kind::reserve) ? 1 : -1;
        edges[edge] += step;
        if (edges[edge] == 0) edges.erase(edge);
      }
    }
  }

  friend bool operator==(const Model&, const Model&) = default;

  std::map<std::uintptr_t, std::pair<std::size_t, std::uint32_t>> blocks;
  std::map<std::uintptr_t, int> edges;  ///< 1 where reserved memory begins, and -1 where it ends.
};

void expect_events_lead_to_the_present(const PoolContents& contents) {
  const std::vector<MemoryEvent>& events = contents.recording->events;
  Model model(undo(events, contents.now));
  for (const MemoryEvent& event : events) model.apply(event.op, event.span);
  EXPECT_TRUE(model == Model(contents.now));
  EXPECT_TRUE(std::ranges::is_sorted(events, {}, &MemoryEvent::time));
}

/// Pools tell their listeners only while something is observed.
struct AnyObserver final : Observer {
} any_observer;

class RecorderTest : public testing::Test {
 protected:
  void SetUp() override { any_observer.set_active(true); }
  void TearDown() override { any_observer.set_active(false); }

  /// Allocates or frees one block.
  void step(std::vector<Allocation*>& live, std::mt19937& random) {
    site = 1 + random() % 5;
    if (live.size() > random() % 40) {
      std::swap(live[random() % live.size()], live.back());
      pool_.free(live.back());
      live.pop_back();
    } else {
      const std::size_t bytes = 1 + random() % (std::size_t{1} << (8 + random() % 17));
      live.push_back(pool_.allocate(bytes, nullptr, Readiness::now));
    }
  }

  std::unique_ptr<MemorySource> memory_ = make_simulated_memory({}, std::size_t{64} << 30, true);
  Recorder recorder_{[]() noexcept { return site; }};
  Pool pool_{
      "test", *memory_, {}, {.changed = [this](const auto&... what) { recorder_.note(what...); }}};
};

TEST_F(RecorderTest, AShortRecordingStillKnowsItsStartAndItsPeak) {
  constexpr std::size_t kLimit = 50;
  std::mt19937 random(1);
  std::vector<Allocation*> live;
  for (const PoolKind kind : {PoolKind::remap, PoolKind::segment, PoolKind::none}) {
    recorder_.set_limit(0, &pool_);
    pool_.configure({.kind = kind});
    recorder_.set_limit(kLimit, &pool_);
    std::map<std::uint64_t, Model> seen;  // By the number of events so far.
    std::map<std::uint32_t, std::size_t> at_peak;
    std::size_t peak = 0;
    int starts_compared = 0;
    for (int round = 0; round < 400; ++round) {
      const PoolContents contents = recorder_.contents_of(pool_);
      const PoolRecording& recording = *contents.recording;
      ASSERT_EQ(contents.now.blocks.size(), live.size());
      ASSERT_LE(recording.events.size(), kLimit);
      seen.emplace(recording.dropped + recording.events.size(), contents.now);
      if (const auto start = seen.find(recording.dropped); start != seen.end()) {
        ASSERT_TRUE(start->second == Model(undo(recording.events, contents.now)));
        starts_compared += recording.dropped != 0 ? 1 : 0;
      }

      if (contents.stats.allocated > peak) {
        peak = contents.stats.allocated;
        at_peak.clear();
        for (const Span& block : contents.now.blocks) at_peak[block.site] += charge_of(block.bytes);
      }
      std::map<std::uint32_t, std::size_t> shares;
      for (const MemoryPeak::Share& share : recording.peak.shares) shares[share.site] = share.bytes;
      ASSERT_EQ(recording.peak.bytes, peak);
      ASSERT_EQ(shares, at_peak);

      if (round % 50 == 49) {
        pool_.empty_cache();
      } else {
        step(live, random);
      }
    }
    EXPECT_GT(starts_compared, 100);
  }
}

TEST_F(RecorderTest, RecordingsThatBeginWhileThreadsAllocateAreConsistent) {
  std::array<std::vector<Allocation*>, 3> live;
  for (std::size_t round = 0; round < 30; ++round) {
    recorder_.set_limit(0, &pool_);
    std::atomic<int> steps{0};
    std::vector<std::jthread> threads;
    threads.reserve(live.size());
    for (std::vector<Allocation*>& blocks : live) {
      threads.emplace_back(
          [&, seed = round * live.size() + threads.size()](const std::stop_token& stop) {
            for (std::mt19937 random(seed); !stop.stop_requested(); ++steps) step(blocks, random);
          });
    }
    while (steps < 100) std::this_thread::yield();
    recorder_.set_limit(200, &pool_);
    if (round % 2 == 0) expect_events_lead_to_the_present(recorder_.contents_of(pool_));
    threads.clear();

    std::set<std::uintptr_t> expected;
    for (const std::vector<Allocation*>& blocks : live) {
      for (const Allocation* block : blocks) expected.insert(block->address.flat());
    }
    const PoolContents contents = recorder_.contents_of(pool_);
    std::set<std::uintptr_t> recorded;
    for (const Span& block : contents.now.blocks) recorded.insert(block.address.flat());
    ASSERT_EQ(recorded, expected);
    expect_events_lead_to_the_present(contents);
  }
}

}  // namespace
}  // namespace devhal::detail
