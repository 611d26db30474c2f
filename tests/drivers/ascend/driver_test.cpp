// The Ascend driver against its stand-in, where the conformance suite cannot reach.

#include "drivers/ascend/driver.h"

#include <gtest/gtest.h>

#include <cstring>
#include <thread>

#include "conformance/rig.h"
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

constexpr int kOutOfMemory = 207001;

/// Device 0 is a 910B3, and device 2 is opened as a 310P.
class Ascend : public testing::Test {
 protected:
  static detail::Driver& driver() {
    standin_set("DEVICES", 4);
    static const auto made = detail::ascend::make_driver();
    return *made;
  }
  void SetUp() override { standin_reset_calls(); }
  void TearDown() override {
    standin_set("CHIP", 910);
    EXPECT_STREQ(standin_claim_misuse(), "");
    EXPECT_EQ(standin_live("descriptor") + standin_live("executor") + standin_live("event"), 0);
  }
  static Rig on_310p() {
    standin_set("CHIP", 310);
    return Rig(driver(), 2);
  }
  static std::string refusal(Rig& on, const Case& what) {
    try {
      on.run(what, true);
    } catch (const DeviceError& error) {
      return error.what();
    }
    return "";
  }

  Rig rig{driver()};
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
    EXPECT_EQ(standin_live("event slot"), 512);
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
  EXPECT_EQ(standin_live("event slot"), 0);
  EXPECT_GE(markers[0]->elapsed_until(*markers[1198]), 0);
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

TEST_F(Ascend, AnErrorCarriesItsOwnCodeAndMessageAndNoStaleOne) {
  standin_inject("aclrtMalloc", kOutOfMemory, 0, 1);
  EXPECT_EQ(rig.backend().memory().allocate(64), 0U);
  standin_inject("aclnnExpGetWorkspaceSize", 561112, 0, 1);
  EXPECT_EQ(refusal(rig, elementwise_case(Op::exp, DType::float32, {2}, {2}, {})),
            "exp of float32 cannot run on Ascend910B3: CANN's kernel package is missing; install "
            "the one for this chip (aclnnExpGetWorkspaceSize gave ACL error 561112)\n"
            "CANN's recent messages: EZ9999: aclnnExpGetWorkspaceSize failed.");
}

TEST_F(Ascend, AKernelNeverRunsInTooSmallAWorkspace) {
  detail::Kernel kernel = matmul_case(DType::float32, 2, 2, 2).kernel;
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
