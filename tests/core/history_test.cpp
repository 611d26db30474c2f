#include "core/history.h"

#include <gtest/gtest.h>

#include <array>
#include <bitset>
#include <random>
#include <vector>

#include "support/manual_timeline.h"

namespace devhal::detail {
namespace {

using testing::ManualTimeline;

Clock waits_for(const History& history, Timeline& timeline, ByteRange range, Access access) {
  Clock waits;
  history.collect(&timeline, range, access, waits);
  waits.erase_if([](Point wait) { return wait.settled(); });
  return waits;
}

/// Every access of a random program, and the full happens-before relation between them.
class BruteForce {
 public:
  static constexpr std::size_t kSteps = 200;

  /// Adds an access that runs after its stream's earlier ones and after `waits`.
  void add(History::Entry use, const Clock& waits) {
    std::bitset<kSteps> before;
    for (std::size_t i = 0; i < uses_.size(); ++i) {
      const Point earlier = uses_[i].point;
      if (earlier.timeline == use.point.timeline || waits.covers(earlier) || earlier.complete()) {
        before |= before_[i];
        before.set(i);
      }
    }
    for (std::size_t i = 0; i < uses_.size(); ++i) {
      EXPECT_TRUE(before[i] || !conflict(uses_[i], use)) << "a wait is missing";
    }
    for (const Point& wait : waits) {
      EXPECT_TRUE(std::any_of(uses_.begin(), uses_.end(), [&](const History::Entry& other) {
        return other.point == wait && conflict(other, use) && !wait.complete();
      })) << "a wait has no reason";
    }
    uses_.push_back(use);
    before_.push_back(before);
  }

  /// Completes an access, and so all that happens before it.
  void complete(std::size_t index) {
    for (std::size_t i = 0; i <= index; ++i) {
      if (i == index || before_[index][i]) uses_[i].point.timeline->await(uses_[i].point.seq);
    }
  }

 private:
  static bool conflict(const History::Entry& a, const History::Entry& b) {
    return a.range.overlaps(b.range) && (a.access == Access::write || b.access == Access::write);
  }

  std::vector<History::Entry> uses_;
  std::vector<std::bitset<kSteps>> before_;
};

TEST(History, OrdersExactlyTheConflictsOfABruteForceGraph) {
  for (unsigned seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::array<ManualTimeline, 4> streams;
    History history;
    BruteForce graph;
    for (std::size_t step = 0; step < BruteForce::kSteps; ++step) {
      ManualTimeline& stream = streams[random() % streams.size()];
      const std::size_t begin = random() % (seed % 2 == 0 ? 16 : 80);
      ByteRange range{begin, begin + random() % 8};
      Access access = random() % 3 == 0 ? Access::write : Access::read;
      if (seed % 2 != 0 && step > 50 && random() % 3 == 0) {  // Over many cells.
        range = {begin / 32 * 10, 60 + random() % 3 * 10};
        if (random() % 16 != 0) access = Access::read;
      }
      const Clock waits = waits_for(history, stream, range, access);
      const Point point = stream.submit();
      history.record(point, range, access);
      graph.add({point, range, access}, waits);
      if (random() % (seed % 4 == 1 ? 200 : 8) == 0) graph.complete(random() % (step + 1));
    }
  }
}

std::size_t pieces_in(const History& history) {
  std::size_t pieces = 0;
  history.visit(kAllBytes, [&](const History::Entry& /*use*/) { ++pieces; });
  return pieces;
}

TEST(History, IsExactUnderManyPendingSlices) {
  ManualTimeline writer;
  ManualTimeline reader;
  History history;
  std::vector<Point> points;
  for (std::size_t i = 0; i < 50'000; ++i) {
    points.push_back(writer.submit());
    history.record(points.back(), {2 * i, 2 * i + 1}, Access::write);
  }
  for (std::size_t i = 0; i < points.size(); i += 97) {
    const Clock waits = waits_for(history, reader, {2 * i, 2 * i + 1}, Access::read);
    ASSERT_EQ(waits.size(), 1U);
    ASSERT_EQ(*waits.begin(), points[i]);
    ASSERT_TRUE(waits_for(history, reader, {2 * i + 1, 2 * i + 2}, Access::write).empty());
  }
}

TEST(History, ForgetsSettledSlicesThatAreNeverUsedAgain) {
  ManualTimeline writer;
  History history;
  for (std::size_t i = 0; i < 50'000; ++i) {
    history.record(writer.submit(), {i, i + 1}, Access::write);
    if (i % 100 == 0) writer.complete_all();
  }
  EXPECT_LT(pieces_in(history), 1000U);
}

TEST(History, KeepsACompletePointThatCarriesAFailure) {
  ManualTimeline failed;
  ManualTimeline other;
  History history;
  history.record(failed.submit(), kAllBytes, Access::write);
  failed.count_failures(1);
  failed.complete_all();
  EXPECT_EQ(waits_for(history, other, kAllBytes, Access::read).size(), 1U);
  EXPECT_TRUE(history.pending().empty());
  failed.count_failures(-1);
  EXPECT_TRUE(waits_for(history, other, kAllBytes, Access::read).empty());
}

TEST(History, AFenceKeepsTheUsesOfOtherStreams) {
  std::array<ManualTimeline, 3> streams;
  History history;
  history.record(streams[0].submit(), {0, 4}, Access::read);
  history.fence(streams[1].submit());
  EXPECT_EQ(waits_for(history, streams[2], {0, 4}, Access::write).size(), 2U);
}

}  // namespace
}  // namespace devhal::detail
