// What every driver must do, as core/driver.h and core/builtin_op.h state it.

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <span>
#include <thread>

#include "conformance/rig.h"

// Otherwise a sanitizer aborts where the system would refuse an allocation.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" DEVHAL_API const char* __asan_default_options() { return "allocator_may_return_null=1"; }
// NOLINTEND(bugprone-reserved-identifier)

namespace devhal::test {
namespace {

using detail::Address;
using detail::BuiltinOp;
using detail::CopyEnd;
using detail::Op;

/// The kernels that the manual says the device under test refuses.
bool device_lacks(Op op, DType dtype) {
  const char* device = std::getenv("DEVHAL_TEST_DEVICE");
  return device != nullptr && strcasecmp(device, "ascend") == 0 && op == Op::matmul &&
         (!is_floating(dtype) || dtype == DType::float64);
}

constexpr std::array kMapOps = {Op::cast, Op::neg, Op::abs, Op::exp, Op::relu,
                                Op::add,  Op::sub, Op::mul, Op::div, Op::maximum};
constexpr std::array kFloats = {DType::float16, DType::bfloat16, DType::float32, DType::float64};

class Conformance : public testing::Test {
 protected:
  void expect(const Case& what) {
    const BuiltinOp& kernel = what.kernel;
    if (lacks_float64 && (kernel.dtype == DType::float64 || kernel.input_dtype == DType::float64)) {
      return;
    }
    if (!device_lacks(kernel.op, kernel.dtype)) {
      EXPECT_EQ(rig.check(what), "");
      return;
    }
    try {
      rig.run(what);
      ADD_FAILURE() << what.describe() << " was not refused";
    } catch (const DeviceError& error) {
      const std::string start = std::string(name(kernel.op)) + " of " + name(kernel.dtype) +
                                " cannot run on " + driver.describe(0).name;
      EXPECT_EQ(std::string(error.what()).substr(0, start.size()), start);
    }
  }

  /// Queues `steps` kernels that each add 1 to the int32 counters at `counters`.
  void count_up(detail::Queue& queue, Address counters, int steps) {
    count_up(rig, queue, counters, steps);
  }
  static void count_up(Rig& rig, detail::Queue& queue, Address counters, int steps) {
    Case step = elementwise_case(Op::add, DType::int32, {kCounters}, {kCounters}, {1});
    step.in[1] = elements(DType::int32, {1});
    BuiltinOp kernel = step.with_immediate(1).kernel;
    kernel.out = kernel.in[0] = counters;
    rig.launch(queue, kernel, steps);
  }
  static Bytes counters_at(Number value) {
    return elements(DType::int32, std::vector<Number>(kCounters, value));
  }

  static constexpr std::int64_t kCounters = 5000;
  static constexpr std::size_t kCounterBytes = kCounters * 4;

  detail::Driver& driver = driver_under_test();
  Rig rig{driver};
  detail::MemorySource& memory = rig.backend().memory();
  /// OpenCL leaves float64 to the device, so whoever runs the suite says if it is missing.
  const bool lacks_float64 = std::getenv("DEVHAL_TEST_LACKS_FLOAT64") != nullptr;
};

// Devices and memory.

TEST_F(Conformance, EveryCountedDeviceHasANameAndMemory) {
  for (int id = 0; id < driver.enumerate().count; ++id) {
    const DeviceProperties properties = driver.describe(id);
    EXPECT_NE(properties.name, "");
    EXPECT_GT(properties.total_memory, 0U);
  }
  const MemoryInfo info = memory.info();
  EXPECT_GT(info.free, 0U);
  EXPECT_LE(info.free, info.total);
  EXPECT_TRUE(std::has_single_bit(memory.traits().page_size));
}

TEST_F(Conformance, BlocksKeepTheirOwnContents) {
  std::vector<std::pair<Address, Bytes>> blocks;
  for (const std::size_t size : {1, 255, 256, 4097, 1, (3 << 20) + 1}) {
    Bytes contents = random_bytes(size, blocks.size());
    blocks.emplace_back(rig.upload(contents), contents);
  }
  for (const auto& [address, contents] : blocks) {
    EXPECT_TRUE(same(rig.read(address, contents.size()), contents)) << contents.size();
    EXPECT_TRUE(!memory.traits().host_visible || address.handle % 256 == 0);
  }
}

TEST_F(Conformance, AnImpossibleAllocationGivesZeroAndLeavesTheDeviceUsable) {
  EXPECT_EQ(memory.allocate(std::size_t{1} << 60), 0U);
  expect(elementwise_case(Op::add, DType::float32, {9}, {9}, {9}));
}

TEST_F(Conformance, VirtualPagesWorkAfterEachMapAndMoveAndSpareTheirNeighbours) {
  detail::VirtualMemory* pages = memory.virtual_memory();
  if (pages == nullptr) return;  // It is optional.
  const std::size_t page = memory.traits().page_size;
  const std::uintptr_t base = pages->reserve(8 * page);
  ASSERT_NE(base, 0U);
  ASSERT_TRUE(pages->map(base, 2 * page));
  ASSERT_TRUE(pages->map(base + 2 * page, page));

  // The counters straddle pages that were mapped by different calls.
  const auto works_across = [&](std::size_t boundary) {
    const Address counters{base, boundary * page - 400};
    rig.write(counters, counters_at(0));
    count_up(rig.queue(), counters, 2);
    return same(rig.read(counters, kCounterBytes), counters_at(2));
  };
  const Bytes kept = random_bytes(4096, 1);
  rig.write({base, page - kept.size()}, kept);
  EXPECT_TRUE(works_across(2));

  // What is not moved stays where it was.
  const std::size_t moved = pages->move(base + page, base + 5 * page, 2 * page);
  ASSERT_TRUE(moved <= 2 * page && moved % page == 0);
  if (moved < 2 * page) {
    pages->unmap(base + page + moved, 2 * page - moved);
    ASSERT_TRUE(pages->map(base + 5 * page + moved, 2 * page - moved));
  }
  EXPECT_TRUE(works_across(6));
  pages->unmap(base + 5 * page, page);
  ASSERT_TRUE(pages->map(base + 5 * page, page));
  EXPECT_TRUE(works_across(6));
  EXPECT_TRUE(same(rig.read({base, page - kept.size()}, kept.size()), kept));

  pages->unmap(base, page);
  pages->unmap(base + 5 * page, 2 * page);
  pages->unreserve(base, 8 * page);
}

// Copies.

TEST_F(Conformance, CopiesMoveExactlyTheirBytesAtAnyOffset) {
  for (const std::size_t size : {1, 7, 4096, 300'001}) {
    const Bytes source = random_bytes(size + 3, 1);
    Bytes wanted = random_bytes(size + 70, 2);
    const Address from = rig.upload(source), to = rig.upload(wanted);
    rig.queue().copy(rig.on_device(to + 5), rig.on_device(from + 3), size);
    std::memcpy(&wanted[5], &source[3], size);
    EXPECT_TRUE(same(rig.read(to, wanted.size()), wanted)) << size;
    EXPECT_TRUE(same(rig.read(from + 3, size), {source.begin() + 3, source.end()})) << size;
  }
}

TEST_F(Conformance, CopiesThroughPinnedMemoryRunInQueueOrder) {
  detail::MemorySource* pinned = rig.backend().pinned_memory();
  if (pinned == nullptr) return;  // It is optional.
  ASSERT_TRUE(pinned->traits().host_visible);
  const Address host{pinned->allocate(2 * kCounterBytes), 0};
  ASSERT_NE(host.handle, 0U);
  std::memcpy(host.pointer(), counters_at(10).data(), kCounterBytes);

  const Address counters = rig.allocate(kCounterBytes), result = host + kCounterBytes;
  rig.queue().copy(rig.on_device(counters), {host, CopyEnd::Kind::pinned}, kCounterBytes);
  count_up(rig.queue(), counters, 5);
  rig.queue().copy({result, CopyEnd::Kind::pinned}, rig.on_device(counters), kCounterBytes);
  rig.finish();
  EXPECT_TRUE(same({result.pointer(), result.pointer() + kCounterBytes}, counters_at(15)));
  pinned->release(host.handle, 2 * kCounterBytes);
}

TEST_F(Conformance, ACopyCanReadAnotherDeviceOfTheDriver) {
  if (driver.enumerate().count < 2) return;
  Rig other(driver, 1);
  const Address from = other.upload(counters_at(0)), to = rig.allocate(kCounterBytes);
  count_up(other, other.queue(), from, 20);
  const auto counted = other.queue().record(false);
  rig.backend().can_wait_for(other.backend()) ? rig.queue().wait(*counted) : await(*counted);
  rig.queue().copy(rig.on_device(to), other.on_device(from), kCounterBytes);
  EXPECT_TRUE(same(rig.read(to, kCounterBytes), counters_at(20)));
}

// Queues and markers.

TEST_F(Conformance, ACompleteMarkerCoversAllEarlierWorkAndOutlivesItsQueue) {
  for (const int priority : {std::numeric_limits<int>::min(), 0, std::numeric_limits<int>::max()}) {
    const Address counters = rig.upload(counters_at(0));
    auto queue = rig.backend().create_queue(priority);
    count_up(*queue, counters, 10);
    queue->record(true);  // Dropped at once, complete or not.
    const auto early = queue->record(false);
    count_up(*queue, counters, 10);
    const auto late = queue->record(false);
    EXPECT_TRUE(!rig.backend().synchronous() || late->poll());
    await(*late);
    queue.reset();
    EXPECT_TRUE(early->poll());
    EXPECT_TRUE(same(rig.read(counters, kCounterBytes), counters_at(20)));
  }
}

TEST_F(Conformance, AQueueIsIdleWhenNewAndOnceItsWorkIsComplete) {
  const auto queue = rig.backend().create_queue(0);
  EXPECT_TRUE(queue->idle());
  const Address counters = rig.upload(counters_at(0));
  count_up(*queue, counters, 20);
  while (!queue->idle()) std::this_thread::yield();
  EXPECT_TRUE(same(rig.read(counters, kCounterBytes), counters_at(20)));
}

TEST_F(Conformance, ElapsedTimeIsSignedMillisecondsAcrossQueues) {
  using Clock = std::chrono::steady_clock;
  using Milliseconds = std::chrono::duration<double, std::milli>;
  const auto other = rig.backend().create_queue(0);
  const Address counters = rig.upload(counters_at(0));

  // The host's clock brackets the device's interval from inside and from outside.
  const auto outer_start = Clock::now();
  const auto start = rig.queue().record(true);
  await(*start);
  const auto inner_start = Clock::now();
  while (Clock::now() - inner_start < Milliseconds(5)) {
    count_up(rig.queue(), counters, 1);
    rig.finish();
  }
  const Milliseconds inner = Clock::now() - inner_start;
  const auto end = other->record(true);
  await(*end);
  const Milliseconds outer = Clock::now() - outer_start;

  const double elapsed = start->elapsed_until(*end);
  EXPECT_GE(elapsed, inner.count() * 0.9);
  EXPECT_LE(elapsed, outer.count() * 1.1);
  EXPECT_NEAR(end->elapsed_until(*start), -elapsed, 1e-3);
  EXPECT_EQ(start->elapsed_until(*start), 0);
}

TEST_F(Conformance, WorkAfterAWaitSeesTheOtherQueuesWrites) {
  ASSERT_TRUE(rig.backend().can_wait_for(rig.backend()));
  const std::array queues = {rig.backend().create_queue(0), rig.backend().create_queue(-1)};
  const Address first = rig.upload(counters_at(0)), second = rig.upload(counters_at(0));
  const std::array counters = {first, second};
  for (int turn = 0; turn < 8; ++turn) {
    const int self = turn % 2, other = 1 - self;
    queues[self]->wait(*queues[other]->record(turn % 3 == 0));
    queues[self]->copy(rig.on_device(counters[self]), rig.on_device(counters[other]),
                       kCounterBytes);
    count_up(*queues[self], counters[self], 5);
  }
  rig.queue().wait(*queues[1]->record(false));
  EXPECT_TRUE(same(rig.read(second, kCounterBytes), counters_at(40)));
}

TEST_F(Conformance, AnyThreadMayRecordWhileAnotherGivesWork) {
  const Address counters = rig.upload(counters_at(0));
  std::atomic<bool> given = false;
  std::thread recorder([&] {
    for (bool last = false; !last;) {
      last = given;
      rig.finish();
    }
  });
  count_up(rig.queue(), counters, 50);
  given = true;
  recorder.join();
  EXPECT_TRUE(same(rig.read(counters, kCounterBytes), counters_at(50)));
}

TEST_F(Conformance, ABorrowedQueueSharesTheOrderOfItsOwnerAndLeavesItUsable) {
  const std::uintptr_t handle = rig.queue().native_handle();
  auto borrowed = handle == 0 ? nullptr : rig.backend().borrow_queue(handle);
  if (borrowed == nullptr) return;  // It is optional.
  const Address counters = rig.upload(counters_at(0));
  count_up(rig.queue(), counters, 10);
  count_up(*borrowed, counters, 10);
  await(*borrowed->record(false));
  borrowed.reset();
  EXPECT_TRUE(same(rig.read(counters, kCounterBytes), counters_at(20)));
}

// Kernels.

TEST_F(Conformance, ElementwiseOpsMatchTheReferenceAtOddSizesAndInPlace) {
  for (const Op op : kMapOps) {
    for (const DType dtype : kDTypes) {
      if (!is_defined(op, dtype)) continue;
      for (const std::int64_t size : {1, 4, 31, 1031}) {
        Case what = elementwise_case(op, dtype, {size}, {size}, {size});
        expect(what);
        for (what.in_place = 0; size > 4 && what.in_place < input_count(op); ++what.in_place) {
          expect(what);
        }
      }
    }
  }
}

TEST_F(Conformance, ElementwiseOpsTakeAnImmediateOnEitherSide) {
  for (const Op op : kMapOps) {
    for (const DType dtype : kDTypes) {
      if (!is_defined(op, dtype)) continue;
      expect(elementwise_case(op, dtype, {77}, {1}, {77}).with_immediate(0));
      if (input_count(op) == 1) continue;
      expect(elementwise_case(op, dtype, {77}, {77}, {1}).with_immediate(1));
      expect(elementwise_case(op, dtype, {77}, {1}, {1}).with_immediate(1));
    }
  }
}

TEST_F(Conformance, ElementwiseOpsAreRightOnSpecialValues) {
  for (const Op op : kMapOps) {
    for (const DType dtype : kDTypes) {
      if (is_defined(op, dtype)) expect(special_case(op, dtype, dtype));
    }
  }
}

TEST_F(Conformance, EveryPatternOfBroadcastingMatchesTheReference) {
  const std::vector<Shape> shapes = {{2, 3},     {5, 67},    {301, 3},
                                     {3, 70, 2}, {3, 2, 48}, {41, 2, 3, 2}};
  std::size_t turn = 0;
  for (const Shape& out : shapes) {
    // A bit for each axis of each input says whether it is broadcast.
    for (unsigned pattern = 0; pattern < 1U << (2 * out.size()); ++pattern) {
      Shape a = out, b = out;
      for (std::size_t i = 0; i < out.size(); ++i) {
        if ((pattern >> (2 * i) & 1U) != 0) a[i] = 1;
        if ((pattern >> (2 * i) & 2U) != 0) b[i] = 1;
      }
      const DType dtype = kDTypes[turn++ % kDTypes.size()];
      Case what = elementwise_case(dtype == DType::bool_ ? Op::mul : Op::sub, dtype, out, a, b);
      if (a == out) what.in_place = 0;
      expect(what);
      if (b == out) expect(cast_case(DType::float32, dtype, out, a));
    }
  }
  expect(elementwise_case(Op::add, DType::float32, Shape(10, 2), {2, 1, 2, 1, 2, 1, 2, 1, 2, 1},
                          {1, 2, 1, 2, 1, 2, 1, 2, 1, 2}));
}

TEST_F(Conformance, BroadcastsOverManyAxesMatchTheReference) {
  Shape a, b;
  for (int axis = 0; axis < 17; ++axis) {
    a.push_back(1 + axis % 2);
    b.push_back(2 - axis % 2);
  }
  expect(elementwise_case(Op::sub, DType::int32, Shape(17, 2), a, b));
  expect(elementwise_case(Op::sub, DType::int8, {601, 1001}, {601, 1}, {1, 1001}));
}

TEST_F(Conformance, EveryCastMatchesTheReference) {
  const auto dtypes = std::span(kAllDTypes).first(detail::kDriverDTypes);
  for (const DType to : dtypes) {
    for (const DType from : dtypes) {
      expect(special_case(Op::cast, to, from));
      expect(cast_case(to, from, {37}, {1}).with_immediate(0));
      Case what = cast_case(to, from, {601}, {601});
      if (itemsize(to) == itemsize(from)) what.in_place = 0;
      expect(what);
    }
  }
}

TEST_F(Conformance, SumsMatchTheReference) {
  const std::vector<Shape> shapes = {
      {1, 1, 1},    {1, 7, 1},   {1, 5003, 1}, {67, 3, 1}, {5, 1100, 1}, {3, 1, 5},   {1, 2100, 3},
      {1, 300, 37}, {4, 19, 70}, {3, 130, 33}, {33, 2, 2}, {3, 8208, 1}, {1, 2, 9000}};
  for (const DType input : kDTypes) {
    for (const DType dtype : sum_dtypes(input)) {
      for (const Shape& shape : shapes)
        expect(sum_case(dtype, input, shape[0], shape[1], shape[2]));
    }
  }
}

TEST_F(Conformance, TheErrorOfALongSumStaysSmall) {
  constexpr std::int64_t kLength = 100'000;  // A running total of tenths is 1,000 ulps out.
  for (const DType dtype : kFloats) {
    for (const std::int64_t n : {1, 3}) {
      Case what = sum_case(dtype, dtype, 1, kLength, n);
      what.in[0] = elements(dtype, std::vector<Number>(kLength * n, 0.1L));
      what.ulps = itemsize(dtype) == 2 ? 1 : 32;
      expect(what);
    }
  }
}

TEST_F(Conformance, MatmulsMatchTheReferenceWithEveryTranspose) {
  const std::vector<Shape> shapes = {{1, 1, 1},   {2, 3, 4},   {1, 301, 1},  {1, 45, 37},
                                     {37, 45, 1}, {9, 1, 11},  {13, 17, 35}, {3, 70, 19},
                                     {19, 70, 3}, {16, 32, 16}};
  for (const DType dtype : kDTypes) {
    for (const Shape& shape : shapes) {
      for (int transposes = 0; transposes < 4; ++transposes) {
        expect(matmul_case(dtype, shape[0], shape[1], shape[2], transposes));
      }
    }
  }
}

TEST_F(Conformance, BatchedMatmulsBroadcastTheirOperands) {
  const std::vector<std::pair<Shape, Shape>> batches = {
      {{3}, {3}}, {{3}, {1}}, {{1}, {3}}, {{2, 1}, {1, 3}}, {{2, 1, 2}, {2, 3, 1}}};
  for (const DType dtype : kDTypes) {
    for (const auto& [a, b] : batches) {
      for (int transposes = 0; transposes < 4; ++transposes) {
        expect(matmul_case(dtype, 5, 7, 6, transposes, a, b));
      }
    }
  }
}

TEST_F(Conformance, MatmulsKeepAllDigitsAndRoundHalvesOnce) {
  for (const DType dtype : kFloats) {
    Case what = matmul_case(dtype, 9, 600, 18);
    what.in = {full_precision_elements(dtype, 9 * 600, 1),
               full_precision_elements(dtype, 600 * 18, 2)};
    what.ulps = itemsize(dtype) == 2 ? 1 : 32;
    expect(what);
  }
}

TEST_F(Conformance, NanAndInfinityReachOnlyTheirOwnTotals) {
  using Limits = std::numeric_limits<Number>;
  for (const DType dtype : kFloats) {
    for (Case what : {sum_case(dtype, dtype, 5, 21, 1), sum_case(dtype, dtype, 1, 21, 5),
                      matmul_case(dtype, 5, 21, 7), matmul_case(dtype, 5, 21, 1)}) {
      write_element(what.in[0].data(), dtype, 20, Limits::quiet_NaN());
      write_element(what.in[0].data(), dtype, 63, Limits::infinity());
      if (!what.in[1].empty()) write_element(what.in[1].data(), dtype, 0, 0);
      expect(what);
    }
  }
}

}  // namespace
}  // namespace devhal::test
