// The Ascend driver against its stand-in, where the conformance suite cannot reach.

#include "drivers/ascend/driver.h"

#include <gtest/gtest.h>

#include <cstring>
#include <future>
#include <thread>

#include "conformance/rig.h"
#include "drivers/ascend/pages.h"
#include "standins/common/control.h"
#include "standins/common/gate.h"

extern "C" {
int aclrtSetDevice(std::int32_t device);
int aclrtGetCurrentContext(void** context);
}

namespace devhal::test {
namespace {

using detail::Address;
using detail::CopyEnd;
using detail::Op;

constexpr int kUnsupported = 207000;
constexpr int kOutOfMemory = 207001;
constexpr int kInternalError = 507899;

/// The message of the DeviceError that a call throws, or "".
std::string error_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const DeviceError& error) {
    return error.what();
  }
  return "";
}

/// Device 0 is a 910B3, devices 2 and 4 are opened as 310Ps, device 5 is made to fault, and
/// device 6 is opened as an A3.
class Ascend : public testing::Test {
 protected:
  static detail::Driver& driver() {
    standin_set("DEVICES", 7);
    static const auto made = detail::ascend::make_driver();
    return *made;
  }
  void SetUp() override { standin_reset_calls(); }
  void TearDown() override {
    standin_set("CHIP", 910);
    EXPECT_STREQ(standin_claim_misuse(), "");
    EXPECT_EQ(standin_live("descriptor") + standin_live("executor") + standin_live("event"),
              events);
  }
  static Rig on_310p(int device = 2) {
    standin_set("CHIP", 310);
    return Rig(driver(), device);
  }
  static std::string refusal(Rig& on, const Case& what) {
    return error_of([&] { on.run(what, true); });
  }

  Rig rig{driver()};
  std::int64_t events = standin_live("event");
  std::int64_t slots = standin_live("event slot");
};

TEST_F(Ascend, CallsLeaveAnotherLibrarysContextCurrent) {
  std::thread([&] {
    void *before = nullptr, *after = nullptr;
    ASSERT_EQ(aclrtSetDevice(1) + aclrtGetCurrentContext(&before), 0);
    EXPECT_EQ(rig.check(matmul_case(DType::float32, 2, 3, 4)), "");
    ASSERT_EQ(aclrtGetCurrentContext(&after), 0);
    EXPECT_EQ(after, before);
  }).join();
}

TEST_F(Ascend, MoreMarkersThanTheChipHasSlotsStillOrderQueues) {
  Rig small = on_310p();
  const auto other = small.backend().create_queue(0);
  std::vector<std::shared_ptr<detail::Marker>> markers;
  {
    const Gate gate(small.queue());
    for (int i = 0; i < 1200; ++i) markers.push_back(small.queue().record(i % 2 == 0));
    EXPECT_EQ(standin_live("event slot"), slots + 512);
    other->wait(*markers.front());
    EXPECT_FALSE(other->idle());
  }
  other->wait(*markers.back());  // It has no slot, so the host waits.
  EXPECT_TRUE(markers.back()->poll());
  EXPECT_EQ(standin_calls("aclrtStreamWaitEvent"), 1);

  // Nobody has asked about the others, yet their slots serve new markers.
  other->wait(*small.queue().record(false));
  EXPECT_EQ(standin_calls("aclrtStreamWaitEvent"), 2);
  for (const auto& marker : markers) await(*marker);
  EXPECT_EQ(standin_live("event slot"), slots);
  EXPECT_GE(markers[0]->elapsed_until(*markers[1198]), 0);
}

TEST_F(Ascend, AMarkerWhoseEventCannotBeDestroyedStillLeavesTheList) {
  Rig small = on_310p();
  std::vector<std::shared_ptr<detail::Marker>> markers(512);
  const Gate gate(small.queue());
  for (auto& marker : markers) marker = small.queue().record(false);
  standin_inject("aclrtGetCurrentContext", kInternalError, 0, 1);
  markers.back() = nullptr;
  ++events;
  markers.back() = small.queue().record(false);
  EXPECT_EQ(standin_live("event slot"), slots + 513);
}

TEST_F(Ascend, AWaitThatBlocksOnAFullQueueHoldsUpNoOtherMarker) {
  const auto full = rig.backend().create_queue(0);
  const auto marker = rig.queue().record(false);
  std::future<void> waited, polled;
  {
    const Gate gate(*full);
    for (int i = 1; i < 2048; ++i) full->record(false);
    waited = std::async(std::launch::async, [&] { full->wait(*marker); });
    detail::poll_until([] { return standin_calls("aclrtStreamWaitEvent") == 1; });
    polled = std::async(std::launch::async, [&] { await(*marker); });
    EXPECT_EQ(polled.wait_for(std::chrono::seconds(20)), std::future_status::ready);
    EXPECT_EQ(waited.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  }
  waited.get();
  polled.get();
}

TEST_F(Ascend, ALaunchAfterAFaultReportsTheFault) {
  const auto backend = driver().open(5);
  const auto queue = backend->create_queue(0);
  detail::BuiltinOp kernel = elementwise_case(Op::exp, DType::float32, {2}, {2}, {}).kernel;
  kernel.in[0] = kernel.out = {backend->memory().allocate(64), 0};
  standin_inject("kernel", 507015, 0, 1);
  queue->launch(kernel);
  EXPECT_THROW(await(*queue->record(false)), detail::FatalDeviceError);
  EXPECT_THROW(queue->launch(kernel), detail::FatalDeviceError);
  EXPECT_TRUE(error_of([&] {
                queue->launch(kernel);
              }).starts_with("aclrtStreamQuery gave ACL error 507015"));
}

TEST_F(Ascend, AnOldChipRefusesWhatItWouldComputeLessPrecisely) {
  Rig old = on_310p();
  EXPECT_EQ(old.check(matmul_case(DType::float16, 2, 3, 4)), "");
  EXPECT_EQ(refusal(old, matmul_case(DType::float32, 2, 3, 4)),
            "matmul of float32 cannot run on Ascend310P3: it multiplies matrices of float16 only; "
            "cast them, or use the CPU");
  EXPECT_EQ(refusal(old, cast_case(DType::bfloat16, DType::int8, {2}, {2})),
            "cast of int8 to bfloat16 cannot run on Ascend310P3: it has no bfloat16; use float16 "
            "or float32");
}

TEST_F(Ascend, EachChipGivesThePromisedValuesWhereAclnnGuaranteesNone) {
  for (const auto& [chip, device] : {std::pair{910, 0}, {93, 6}, {310, 2}}) {
    standin_set("CHIP", chip);
    Rig on(driver(), device);
    for (const DType from : kDTypes) {
      if (chip == 310 && from == DType::bfloat16) continue;
      for (const DType to : kDTypes) {
        if (chip == 310 && to == DType::bfloat16) continue;
        EXPECT_EQ(on.check(special_case(Op::cast, to, from)), "") << chip;
        EXPECT_EQ(on.check(cast_case(to, from, {300}, {300})), "") << chip;
      }
      for (const Op op : {Op::neg, Op::abs, Op::relu, Op::add, Op::sub, Op::mul, Op::maximum}) {
        if (!is_defined(op, from)) continue;
        EXPECT_EQ(on.check(special_case(op, from, from)), "") << chip;
      }
    }
    EXPECT_EQ(on.check(sum_case(DType::int64, DType::int64, 3, 50, 2)), "") << chip;
  }
}

TEST_F(Ascend, ASumSoLongThatItsHalvesCouldOverflowIsRefused) {
  detail::BuiltinOp kernel = sum_case(DType::int64, DType::int64, 1, 1, 1).kernel;
  kernel.in[0] = kernel.out = rig.allocate(64);
  const auto plan = [&] { rig.backend().planner()->workspace_bytes(kernel); };
  kernel.k = INT32_MAX;
  EXPECT_EQ(error_of(plan), "");
  ++kernel.k;
  EXPECT_EQ(error_of(plan),
            "sum of int64 cannot run on Ascend910B3: a total of 2**31 terms or more could overflow "
            "inside aclnn; sum shorter slices");
}

TEST_F(Ascend, EveryCastCanBroadcastItsInput) {
  for (const DType from : kDTypes) {
    for (const DType to : kDTypes)
      EXPECT_EQ(rig.check(cast_case(to, from, {3, 5, 4}, {3, 1, 4})), "");
  }
}

TEST_F(Ascend, TheTemporariesOfAnOpDoNotGrowWithItsSize) {
  const auto plan = [&](const Shape& shape) {
    detail::BuiltinOp kernel =
        elementwise_case(Op::mul, DType::int8, {2, 2}, {2, 2}, {1, 2}).kernel;
    kernel.axes = {{shape[0], {shape[1], 0}}, {shape[1], {1, 1}}};
    kernel.in[0] = kernel.in[1] = kernel.out = rig.allocate(64);
    EXPECT_FALSE(rig.backend().is_quick(kernel));
    return rig.backend().planner()->workspace_bytes(kernel);
  };
  for (const Shape& shape : {Shape{2, 1 << 25}, {1 << 25, 2}, {8191, 8193}}) {
    EXPECT_LT(plan(shape), 16U << 20);
  }
}

TEST_F(Ascend, AnOpThatRunsInPiecesCoversEachElementOnce) {
  Case what = elementwise_case(Op::add, DType::uint8, {1031, 1021}, {1031, 1021}, {1031, 1});
  what.in_place = 0;
  EXPECT_EQ(what.difference(rig.run(what), what.expected()), "");
  EXPECT_EQ(standin_calls("aclnnAdd"), 2);
}

TEST_F(Ascend, FloatArithmeticAndNarrowingAnIntegerTakeOneLaunch) {
  for (const Case& what : {elementwise_case(Op::mul, DType::float16, {9}, {9}, {9}),
                           cast_case(DType::float16, DType::float32, {9}, {9}),
                           cast_case(DType::int8, DType::int32, {9}, {9})}) {
    standin_reset_calls();
    rig.run(what);
    // Each executor of the pass that measures the workspace is destroyed by this call.
    EXPECT_EQ(standin_calls("aclDestroyAclOpExecutor"), 1) << what.describe();
  }
}

TEST_F(Ascend, AStreamOfAnyPriorityPassesTheReservedArgumentAsZero) {
  for (const int priority : {-1, 1, 7}) EXPECT_NO_THROW(rig.backend().create_queue(priority));
}

TEST_F(Ascend, TimeBetweenTwoStreamsIsSignedAndCoversAHeldStream) {
  using Clock = std::chrono::steady_clock;
  using Milliseconds = std::chrono::duration<double, std::milli>;
  const auto other = rig.backend().create_queue(0);
  const auto before = Clock::now();
  std::shared_ptr<detail::Marker> start, end;
  Milliseconds held;
  {
    const Gate gate(*other);
    end = other->record(true);
    start = rig.queue().record(true);
    await(*start);
    const auto since = Clock::now();
    rig.run(matmul_case(DType::float32, 20, 20, 20));
    held = Clock::now() - since;
  }
  await(*end);
  constexpr double kTick = 0.001;
  const double elapsed = start->elapsed_until(*end);
  EXPECT_GE(elapsed, held.count() - kTick);
  EXPECT_LE(elapsed, Milliseconds(Clock::now() - before).count() + kTick);
  EXPECT_EQ(end->elapsed_until(*start), -elapsed);
}

TEST_F(Ascend, ALackOfMemoryInAnyCallIsAnOutOfMemoryError) {
  const Case what = matmul_case(DType::float32, 2, 3, 4);
  for (const char* call : {"aclnnMatmulGetWorkspaceSize", "aclnnMatmul"}) {
    standin_inject(call, kOutOfMemory, 0, 1);
    EXPECT_THROW(rig.run(what), OutOfMemoryError) << call;
  }
  standin_inject("aclrtCreateStreamWithConfig", kOutOfMemory, 0, 1);
  EXPECT_THROW(rig.backend().create_queue(0), OutOfMemoryError);
  standin_inject("aclrtCreateEventExWithFlag", kOutOfMemory, 0, 1);
  EXPECT_THROW(rig.backend().borrow_queue(rig.queue().native_handle()), OutOfMemoryError);
  EXPECT_EQ(rig.check(what), "");
}

TEST_F(Ascend, AnErrorCarriesItsOwnCodeAndMessageAndNoStaleOne) {
  standin_inject("aclrtMalloc", kOutOfMemory, 0, 1);
  EXPECT_EQ(rig.backend().memory().allocate(64), 0U);
  EXPECT_EQ(rig.check(cast_case(DType::int8, DType::int32, {2}, {2})), "");  // Not repeatable.
  standin_inject("aclnnExpGetWorkspaceSize", 561112, 0, 1);
  EXPECT_EQ(refusal(rig, elementwise_case(Op::exp, DType::float32, {2}, {2}, {})),
            "exp of float32 cannot run on Ascend910B3: CANN's kernel package is missing; install "
            "the one for this chip (aclnnExpGetWorkspaceSize gave ACL error 561112)\n"
            "CANN's recent messages: EZ9999: aclnnExpGetWorkspaceSize failed.");
}

TEST_F(Ascend, AKernelNeverRunsInTooSmallAWorkspace) {
  detail::BuiltinOp kernel = matmul_case(DType::float32, 2, 2, 2).kernel;
  kernel.in = {rig.allocate(16), rig.allocate(16)};
  kernel.out = rig.allocate(16);
  const std::size_t bytes = rig.backend().planner()->workspace_bytes(kernel);
  EXPECT_THROW(rig.queue().launch_in({rig.allocate(bytes), bytes - 1}, kernel), DeviceError);
  EXPECT_EQ(standin_calls("aclnnMatmul"), 0);
}

TEST_F(Ascend, ManyAxesAreLoopedOverTheShortest) {
  const Shape a = {50, 1, 2, 1, 2, 1, 2, 1, 3}, b = {1, 2, 1, 2, 1, 2, 1, 2, 1};
  const Shape out = {50, 2, 2, 2, 2, 2, 2, 2, 3};
  EXPECT_EQ(rig.check(elementwise_case(Op::sub, DType::int32, out, a, b)), "");
  EXPECT_EQ(standin_calls("aclnnSub"), 2 * 2);  // A check runs twice.
  EXPECT_EQ(
      rig.check(matmul_case(DType::float32, 2, 3, 4, 3, {3, 1, 2, 1, 2, 1}, {1, 2, 1, 3, 1, 2})),
      "");
}

TEST_F(Ascend, OnlyAlignedCopiesOfPinnedMemoryAreQueued) {
  detail::MemorySource& pinned = *rig.backend().pinned_memory();
  const Address host{pinned.allocate(256), 0};
  EXPECT_EQ(host.handle % 256, 0U);
  const Bytes bytes = random_bytes(256, 1);
  std::memcpy(host.pointer(), bytes.data(), bytes.size());
  const CopyEnd to = rig.on_device(rig.allocate(256));
  const CopyEnd aligned{host, CopyEnd::Kind::pinned}, odd{host + 4, CopyEnd::Kind::pinned};
  EXPECT_FALSE(rig.backend().copy_blocks(to, aligned));
  EXPECT_TRUE(rig.backend().copy_blocks(to, odd));
  {
    const Gate gate(rig.queue());
    rig.queue().copy(to, aligned, 100);
  }
  rig.queue().copy(to, odd, 100);
  EXPECT_TRUE(same(rig.read(to.address, 100), {&bytes[4], &bytes[104]}));
  pinned.release(host.handle, 256);
}

TEST_F(Ascend, CopiesBetweenDevicesGoThroughTheHostIfTheyMust) {
  const Bytes bytes = random_bytes((16 << 20) + 100, 2);
  const Address to = rig.allocate(bytes.size());
  const auto queued_copies = [&](int device, std::size_t offset) {
    Rig other(driver(), device);
    standin_reset_calls();
    const Bytes wanted(bytes.data() + offset, bytes.data() + bytes.size());
    rig.queue().copy(rig.on_device(to), other.on_device(other.upload(bytes) + offset),
                     wanted.size());
    EXPECT_TRUE(same(rig.read(to, wanted.size()), wanted));
    EXPECT_FALSE(rig.backend().can_wait_for(other.backend()));
    return standin_calls("aclrtMemcpyAsync");
  };
  EXPECT_EQ(queued_copies(1, 64), 1);
  EXPECT_EQ(queued_copies(1, 1), 0);
  standin_set("PEER_ACCESS", 0);
  EXPECT_EQ(queued_copies(3, 0), 0);
  standin_set("PEER_ACCESS", 1);
}

TEST_F(Ascend, OldChipsCopyThroughTheHostThoughTheyCouldBePeers) {
  Rig target = on_310p(), source = on_310p(4);
  const Bytes bytes = random_bytes(256, 4);
  const Address to = target.allocate(bytes.size());
  target.queue().copy(target.on_device(to), source.on_device(source.upload(bytes)), bytes.size());
  EXPECT_TRUE(same(target.read(to, bytes.size()), bytes));
  EXPECT_EQ(standin_calls("aclrtDeviceEnablePeerAccess"), 0);
}

TEST_F(Ascend, VirtualMemoryIsUsedOnlyIfEachOfItsCallsIsSupported) {
  const detail::ascend::Context context(0);
  const auto held = [] { return standin_live("physical") + standin_live("reservation"); };
  const std::int64_t before = held();
  for (const char* call : {"aclrtReserveMemAddress", "aclrtMallocPhysical", "aclrtMapMem"}) {
    for (const int status : {0, kUnsupported, kOutOfMemory}) {
      standin_inject(call, status, 0, 1);
      EXPECT_EQ(detail::ascend::Pages(context).supported(), status != kUnsupported) << call;
      standin_inject(call, 0, 0, 0);
      EXPECT_EQ(held(), before) << call;
    }
  }
}

TEST_F(Ascend, OnlyExhaustionPassesForALackOfPages) {
  detail::VirtualMemory& pages = *rig.backend().memory().virtual_memory();
  const std::size_t page = rig.backend().memory().traits().page_size;
  const std::int64_t before = standin_live("physical");
  const auto expect_error = [](const std::string& call, int skip, const auto& action) {
    standin_inject(call.c_str(), kInternalError, skip, 1);
    EXPECT_EQ(error_of(action), call + " gave ACL error 507899\nCANN's recent messages: EZ9999: " +
                                    call + " failed.");
  };
  expect_error("aclrtReserveMemAddress", 0, [&] { pages.reserve(page); });
  const std::uintptr_t base = pages.reserve(6 * page);
  expect_error("aclrtMapMem", 2, [&] { pages.map(base, 3 * page); });
  EXPECT_EQ(standin_live("physical"), before);
  ASSERT_TRUE(pages.map(base, 3 * page));
  for (const char* call : {"aclrtUnmapMem", "aclrtMapMem"}) {
    expect_error(call, 2, [&] { pages.move(base, base + 3 * page, 3 * page); });
    rig.write({base, 0}, random_bytes(3 * page, 3));
  }
  pages.unmap(base, 3 * page);
  pages.unreserve(base, 6 * page);
  EXPECT_EQ(standin_live("physical"), before);
}

TEST_F(Ascend, AFailedMapOrMoveLosesNoPage) {
  detail::VirtualMemory& pages = *rig.backend().memory().virtual_memory();
  const std::size_t page = rig.backend().memory().traits().page_size;
  const std::uintptr_t base = pages.reserve(6 * page);
  const std::int64_t before = standin_live("physical");
  for (const char* call : {"aclrtMallocPhysical", "aclrtMapMem"}) {
    standin_inject(call, kOutOfMemory, 2, 1);
    EXPECT_FALSE(pages.map(base, 3 * page));
    EXPECT_EQ(standin_live("physical"), before);
  }
  ASSERT_TRUE(pages.map(base, 3 * page));
  standin_inject("aclrtMapMem", kOutOfMemory, 1, 1);
  EXPECT_EQ(pages.move(base, base + 3 * page, 3 * page), page);
  rig.write({base, page}, random_bytes(3 * page, 3));
  pages.unmap(base + page, 3 * page);
  pages.unreserve(base, 6 * page);
  EXPECT_EQ(standin_live("physical"), before);
}

TEST_F(Ascend, OnlyAStreamOfTheDeviceCanBeBorrowed) {
  Rig other(driver(), 1);
  for (const std::uintptr_t handle : {0UL, 12345UL, other.queue().native_handle()}) {
    EXPECT_THROW(rig.backend().borrow_queue(handle), ValueError) << handle;
  }
}

}  // namespace
}  // namespace devhal::test
