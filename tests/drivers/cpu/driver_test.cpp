#include "drivers/cpu/driver.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <latch>
#include <thread>

#include "conformance/rig.h"
#include "drivers/cpu/compute_pool.h"
#include "drivers/cpu/wide_loops.h"

namespace devhal::test {
namespace {

using detail::Op;
using detail::cpu::ComputePool;
using detail::cpu::make_driver;
using detail::cpu::supported_loops;
using detail::cpu::Team;

void until(const std::function<bool()>& done) {
  while (!done()) std::this_thread::yield();
}

/// Joins its threads at the end of the scope.
class Threads {
 public:
  ~Threads() {
    for (std::thread& thread : threads_) thread.join();
  }
  void start(const std::function<void()>& body) { threads_.emplace_back(body); }

 private:
  std::vector<std::thread> threads_;
};

/// One letter for each compute worker of the process: R for running, S for asleep.
std::string worker_states() {
  std::string states;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string id, name, state;
    std::ifstream(task.path() / "stat") >> id >> name >> state;
    if (name == "(devhal-compute)") states += state;
  }
  return states;
}

/// Those of an earlier test stay listed for a moment after they are joined.
void outlive_old_workers() {
  until([] { return worker_states().empty(); });
}

/// Returns only if the pool puts `count` threads on one loop at the same time.
void meet(ComputePool& pool, int count) {
  std::latch all(count);
  Team(pool, 0).run(count, [&](std::int64_t) { all.arrive_and_wait(); });
}

TEST(ComputePool, WorkersStartWhenNeededSleepWhenIdleAndWakeAgain) {
  outlive_old_workers();
  ComputePool pool(3);
  Team(pool, 0).run(1, [](std::int64_t) {});
  EXPECT_EQ(worker_states(), "");
  for (int round = 0; round < 2; ++round) {
    meet(pool, 3);
    until([] { return worker_states() == "SS"; });
  }
  pool.set_threads(5);
  meet(pool, 5);
  EXPECT_EQ(worker_states().size(), 4U);
}

TEST(ComputePool, EachChunkRunsOnceAndNoMoreThreadsComputeThanAllowed) {
  ComputePool pool(4);
  meet(pool, 4);
  for (const int limit : {2, 1, 3}) {
    pool.set_threads(limit);
    std::atomic<int> computing = 0, excess = 0, wrong = 0;
    {
      Threads callers;
      for (int caller = 0; caller < 8; ++caller) {
        callers.start([&, caller] {
          for (int chunks = 1; chunks <= 12; ++chunks) {
            std::vector<int> runs(chunks);
            Team(pool, caller % 3).run(chunks, [&](std::int64_t chunk) {
              excess += ++computing > limit ? 1 : 0;
              std::this_thread::yield();
              ++runs[chunk];
              --computing;
            });
            wrong += runs == std::vector<int>(chunks, 1) ? 0 : 1;
          }
        });
      }
    }
    EXPECT_EQ(excess, 0) << limit;
    EXPECT_EQ(wrong, 0) << limit;
  }
}

TEST(ComputePool, RaisingTheLimitAdmitsAWaitingCaller) {
  ComputePool pool(1);
  const Team seated(pool, 0);
  std::thread second([&] { const Team team(pool, 0); });
  until([&] { return pool.waiting() == 1; });
  pool.set_threads(2);
  second.join();
  EXPECT_EQ(pool.waiting(), 0);
}

TEST(ComputePool, AKernelCountsOnNoSeatThatAnEqualOrMoreUrgentOneHas) {
  ComputePool pool(3);
  const Team seated(pool, 0);
  EXPECT_EQ(seated.width(), 3);
  std::thread([&] {
    EXPECT_EQ(Team(pool, 1).width(), 2);
    EXPECT_EQ(Team(pool, 0).width(), 2);
    EXPECT_EQ(Team(pool, -1).width(), 3);
  }).join();
}

TEST(ComputePool, LowerNumbersGoFirstAndInterruptAKernelBetweenChunks) {
  ComputePool pool(1);
  std::string order;
  {
    Threads callers;
    const auto arrive = [&](int priority, char letter) {
      const int before = pool.waiting();
      callers.start([&, priority, letter] {
        Team(pool, priority).run(2, [&](std::int64_t) { order += letter; });
      });
      until([&] { return pool.waiting() > before; });
    };
    Team(pool, 0).run(3, [&](std::int64_t chunk) {
      order += '0';
      if (chunk > 0) return;
      arrive(7, 'd');
      arrive(-1, 'b');
      arrive(3, 'c');
      arrive(std::numeric_limits<int>::min(), 'a');
    });
  }
  EXPECT_EQ(order, "0aabb00ccdd");
}

TEST(ComputePool, AnUrgentKernelTakesEverySeatFromALaxOne) {
  ComputePool pool(2);
  std::atomic<int> lax_started = 0, lax_allowed = 0;
  Threads threads;
  threads.start([&] {
    Team(pool, 1).run(10, [&](std::int64_t) {
      const int ticket = ++lax_started;
      until([&] { return lax_allowed >= ticket; });
    });
  });
  until([&] { return lax_started == 2; });
  threads.start([&] {
    until([&] { return pool.waiting() == 1; });
    lax_allowed = 1;
  });

  std::atomic<int> seen = 0;
  Team(pool, 0).run(2, [&](std::int64_t chunk) {
    if (chunk == 1) {
      seen = lax_started.load();
    } else {
      lax_allowed = 10;
      until([&] { return seen != 0; });
    }
  });
  EXPECT_EQ(seen, 2);
}

TEST(ComputePool, ABusyCallerDoesNotStarveItsEqual) {
  ComputePool pool(1);
  std::atomic<bool> served = false;
  Threads threads;
  for (bool first = true; !served; first = false) {
    const Team busy(pool, 0);
    if (first) {
      threads.start([&] { Team(pool, 0).run(1, [&](std::int64_t) { served = true; }); });
    }
    until([&] { return served || pool.waiting() == 1; });
  }
}

[[noreturn]] void halt_during_a_kernel() {
  ComputePool pool(2);
  std::atomic<int> started = 0, running = 0;
  std::thread([&] {
    Team(pool, 0).run(std::int64_t{1} << 60, [&](std::int64_t) {
      ++running;
      ++started;
      std::this_thread::yield();
      --running;
    });
  }).detach();
  until([&] { return running == 2; });
  pool.halt();
  const int at_halt = started;
  if (running != 0) _exit(1);

  pool.set_threads(4);
  std::thread([&] { Team(pool, -1).run(1, [](std::int64_t) { _exit(2); }); }).detach();
  until([&] { return pool.waiting() == 2; });
  int own = 0;
  Team(pool, 0).run(3, [&](std::int64_t) { ++own; });
  _exit(started == at_halt && own == 3 ? 0 : 3);
}

TEST(ComputePoolDeathTest, AfterAHaltOnlyTheHaltingThreadComputes) {
  EXPECT_EXIT(halt_during_a_kernel(), testing::ExitedWithCode(0), "");
}

class CpuDriver : public testing::Test {
 protected:
  CpuDriver() { driver->set_threads(3); }
  void expect(const Case& what) { EXPECT_EQ(rig.check(what), ""); }

  std::unique_ptr<detail::Driver> driver = make_driver();
  Rig rig{*driver};
};

TEST_F(CpuDriver, CountsOneDeviceButOpensAnyWithMemoryOfItsOwn) {
  EXPECT_EQ(driver->enumerate().count, 1);
  EXPECT_EQ(driver->describe(0).name, "CPU");
  EXPECT_GE(driver->describe(0).multi_processor_count, 1);
  Rig other(*driver, 5);
  EXPECT_NE(&other.backend().memory(), &rig.backend().memory());
  EXPECT_TRUE(other.backend().can_wait_for(rig.backend()));
}

TEST_F(CpuDriver, OnlySmallKernelsAreQuickAndTheyStartNoWorker) {
  outlive_old_workers();
  const auto add = [](std::int64_t n) {
    return elementwise_case(Op::add, DType::float32, {n}, {n}, {n});
  };
  for (const Case& what : {add(4), add(20'000), matmul_case(DType::float32, 64, 64, 64),
                           sum_case(DType::float32, DType::float32, 1, 10'000, 1)}) {
    EXPECT_TRUE(rig.backend().is_quick(what.kernel)) << what.describe();
    detail::BuiltinOp kernel = what.kernel;
    kernel.in[0] = kernel.in[1] = rig.upload(what.in[0]);
    kernel.out = rig.allocate(what.output_bytes());
    rig.queue().launch(kernel);
  }
  EXPECT_EQ(worker_states(), "");

  detail::BuiltinOp huge = matmul_case(DType::float32, 1, 1, 1).kernel;
  huge.m = huge.n = huge.k = std::int64_t{1} << 22;  // Its multiply-adds overflow 64 bits.
  EXPECT_FALSE(rig.backend().is_quick(huge));
  for (const Case& what : {add(100'000), matmul_case(DType::float32, 96, 96, 96),
                           matmul_case(DType::float32, 2, 2, 2, 0, {1000}, {1000}),
                           sum_case(DType::float32, DType::float32, 1, 200'000, 1)}) {
    EXPECT_FALSE(rig.backend().is_quick(what.kernel)) << what.describe();
  }
}

TEST_F(CpuDriver, ElementwiseChunksMeetInTheMiddleOfRowsAndTiles) {
  const DType f64 = DType::float64;
  expect(elementwise_case(Op::sub, f64, {40'001}, {40'001}, {1}));
  expect(elementwise_case(Op::sub, f64, {37, 1001}, {37, 1}, {1, 1001}));
  expect(elementwise_case(Op::sub, f64, {12'001, 3}, {12'001, 3}, {1, 3}));
  expect(elementwise_case(Op::sub, f64, {7, 1001, 5}, {7, 1, 5}, {1, 1001, 1}));
  expect(cast_case(DType::float16, f64, {3001, 2, 7}, {3001, 1, 7}));
}

TEST_F(CpuDriver, OutputsBeyondTheCacheAreWrittenInFull) {
  // Rows end at every offset within a cache line. The rig reads them back with a large copy.
  constexpr std::int64_t kRow = 1001, kRows = (32 << 20) / (kRow * 8) + 1;

  const Case what = elementwise_case(Op::sub, DType::float64, {kRows, kRow}, {kRows, 1}, {1, kRow});
  const Bytes out = rig.run(what);
  Bytes row(kRow * 8);
  const auto* a = reinterpret_cast<const double*>(what.in[0].data());
  const auto* b = reinterpret_cast<const double*>(what.in[1].data());
  auto* wanted = reinterpret_cast<double*>(row.data());
  for (std::int64_t i = 0; i < kRows; ++i) {
    for (std::int64_t j = 0; j < kRow; ++j) wanted[j] = a[i] - b[j];
    ASSERT_EQ(std::memcmp(wanted, &out[i * row.size()], row.size()), 0) << "row " << i;
  }
}

TEST_F(CpuDriver, SumsOfEveryLayoutSurviveBeingCut) {
  for (const Shape& s : std::vector<Shape>{{1, 70'001, 1},
                                           {21, 3000, 1},
                                           {20, 2048, 1},
                                           {20'001, 3, 1},
                                           {2, 9000, 5},
                                           {2, 260, 1100},
                                           {1, 2, 70'001},
                                           {1, 17'000, 32}}) {
    expect(sum_case(DType::float32, DType::float32, s[0], s[1], s[2]));
  }
  expect(sum_case(DType::int64, DType::int8, 3, 50'001, 2));
  expect(sum_case(DType::float16, DType::float16, 40'001, 2, 1));
}

/// A case for each way in which a matmul is cut or multiplied.
std::vector<Case> cut_matmuls() {
  const DType f32 = DType::float32;
  std::vector<Case> cases = {
      matmul_case(f32, 1100, 3, 300),                  // Tall blocks, the last ones in parts.
      matmul_case(f32, 70, 530, 141),                  // Slabs of k, and packed panels.
      matmul_case(f32, 7, 19, 4201),                   // b is streamed.
      matmul_case(f32, 4201, 19, 1, 1),                // Likewise, with the sides swapped.
      matmul_case(f32, 67, 4200, 3),                   // Dot products, in slabs.
      matmul_case(f32, 2, 40, 4201, 3),                // Likewise, the other way round.
      matmul_case(f32, 9, 9001, 5, 1),                 // Pieces of k.
      matmul_case(f32, 3, 5, 4, 0, {900}, {900}),      // Groups of small products.
      matmul_case(f32, 20, 30, 40, 0, {2, 9}, {2, 1})  // Products that share b.
  };
  for (const DType dtype : kDTypes) {
    cases.push_back(matmul_case(dtype, 77, 270, 21, 3));  // Packed strips, transposed panels.
    cases.push_back(matmul_case(dtype, 3, 30, 1101));
    cases.push_back(matmul_case(dtype, 2, 9001, 1));
  }
  cases.push_back(matmul_case(DType::bfloat16, 530, 2, 270));  // Staged blocks.
  return cases;
}

TEST_F(CpuDriver, MatmulsAreRightWithEveryTileShape) {
  std::vector tables(supported_loops().begin(), supported_loops().end());
  tables.push_back(&emulated_wide_loops());
  std::vector<Case> cases = cut_matmuls();
  for (std::int64_t m = 1; m <= 13; ++m) {
    cases.push_back(matmul_case(DType::float32, m, 9, 60 + 7 * m, static_cast<int>(m % 4)));
  }
  // A transposed b is packed in squares of several sizes, and ends in each number of vectors.
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
    for (const std::int64_t n : {32, 55, 87, 103}) cases.push_back(matmul_case(dtype, 7, 39, n, 2));
  }
  cases.push_back(matmul_case(DType::float32, 13, 600, 55, 2));  // Such ends, added to.
  for (const Case& what : cases) {
    const Bytes wanted = what.expected();
    for (const detail::cpu::Loops* loops : tables) {
      const auto other = make_driver(*loops);
      other->set_threads(3);
      EXPECT_EQ(what.difference(Rig(*other).run(what), wanted), "") << loops->name;
    }
  }
}

TEST_F(CpuDriver, ResultsAreTheSameBitsOnAnyNumberOfThreadsAndStreams) {
  const DType f32 = DType::float32;
  std::vector<Case> cases = {sum_case(f32, f32, 1, 100'000, 1), sum_case(f32, f32, 1, 3000, 40),
                             matmul_case(f32, 90, 600, 100), matmul_case(f32, 1, 900, 203, 2),
                             matmul_case(f32, 4, 20'000, 4)};
  std::vector<Bytes> alone;
  driver->set_threads(1);
  for (Case& what : cases) {
    for (Bytes& in : what.in) in = full_precision_elements(f32, std::ssize(in) / 4, alone.size());
    alone.push_back(rig.run(what));
  }
  driver->set_threads(4);
  for (const int streams : {1, 6}) {
    Threads threads;
    for (int stream = 0; stream < streams; ++stream) {
      threads.start([&, stream] {
        Rig own(*driver, stream % 2, stream % 3);
        for (std::size_t i = 0; i < cases.size(); ++i) {
          const std::size_t turn = (i + stream) % cases.size();
          EXPECT_TRUE(same(own.run(cases[turn]), alone[turn])) << cases[turn].describe();
        }
      });
    }
  }
}

TEST_F(CpuDriver, ExpIsWithinAnUlpAndEveryHalfValueSurvivesConversion) {
  std::vector<Case> cases;
  for (const auto& [dtype, reach] : {std::pair{DType::float32, 106}, {DType::float64, 748}}) {
    constexpr std::int64_t kCount = 50'001;
    std::vector<Number> values(kCount);
    for (std::int64_t i = 0; i < kCount; ++i) values[i] = (2.0L * i / kCount - 1) * reach;
    cases.push_back(elementwise_case(Op::exp, dtype, {kCount}, {kCount}, {1}));
    cases.back().in[0] = elements(dtype, values);
    cases.back().ulps = 1;
  }
  std::vector<std::uint16_t> patterns(1 << 16);
  for (std::size_t i = 0; i < patterns.size(); ++i) patterns[i] = static_cast<std::uint16_t>(i);
  for (const DType half : {DType::float16, DType::bfloat16}) {
    // Multiplying by 1.5 makes a tie of every other value.
    Case scaled = elementwise_case(Op::mul, half, {1 << 16}, {1 << 16}, {1});
    scaled.in[1] = elements(half, {1.5});
    for (Case what : {scaled, cast_case(DType::float32, half, {1 << 16}, {1 << 16})}) {
      std::memcpy(what.in[0].data(), patterns.data(), what.in[0].size());
      cases.push_back(what);
    }
  }
  for (const Case& what : cases) {
    const Bytes wanted = what.expected();
    for (const detail::cpu::Loops* loops : supported_loops()) {
      EXPECT_EQ(what.difference(Rig(*make_driver(*loops)).run(what), wanted), "") << loops->name;
    }
  }
}

}  // namespace
}  // namespace devhal::test
