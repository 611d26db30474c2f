#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <sstream>
#include <thread>
#include <unordered_set>

#include "devhal/mxnet/storage.h"
#include "support/streams.h"

namespace mxnet {
namespace {

using devhal::Device;
using devhal::ValueError;
using devhal::testing::Gate;
using devhal::testing::message_of;
using devhal::testing::test_device;
using Handle = Storage::Handle;

constexpr std::size_t kMiB = std::size_t{1} << 20;

Device device_of(Context ctx) {
  return {static_cast<devhal::DeviceType>(ctx.dev_type), ctx.dev_id};
}
devhal::MemoryStats stats(Context ctx) { return devhal::memory_stats(device_of(ctx)); }

class StorageTest : public devhal::testing::OnTestDevice {
 protected:
  void TearDown() override {
    OnTestDevice::TearDown();
    storage->ReleaseAll(ctx);
    EXPECT_EQ(stats(ctx).reserved, 0U);
  }

  Storage* const storage = Storage::Get();
  const Context ctx = test_device().is_host() ? Context::CPU() : Context::GPU(0);
};

TEST(Context, HasMxnetsNumbersAndNames) {
  const std::array contexts{Context::CPU(1), Context::GPU(2), Context::CPUPinned(3),
                            Context::CPUShared(4)};
  std::ostringstream text;
  for (const Context& ctx : contexts) {
    text << ctx << ctx.dev_type << ctx.dev_mask() << ctx.real_dev_id() << ' ';
  }
  EXPECT_EQ(text.str(), "cpu(1)110 gpu(2)222 cpu_pinned(3)313 cpu_shared(4)510 ");
  EXPECT_EQ(Context(), Context::Create(Context::kCPU));
  EXPECT_EQ(Context::kMaxDevID, 16);
  EXPECT_LT(Context::CPU(9), Context::GPU(0));
  EXPECT_LT(Context::GPU(0), Context::GPU(1));
  EXPECT_EQ(std::unordered_set<Context>(contexts.begin(), contexts.end()).count(contexts[2]), 1U);
  EXPECT_EQ(Context::FromString("cpu_pinned(3)"), contexts[2]);
  for (const char* bad : {"", "gpu", "gpu(", "gpu()", "GPU(0)", "gpu(0) ", "gpu(x)", "tpu(0)"}) {
    EXPECT_THROW(Context::FromString(bad), ValueError) << bad;
  }
}

TEST(Context, ItsMaskIsThatOfItsProcessor) {
  EXPECT_EQ(Context::CPUPinned().dev_mask(), mxnet::cpu::kDevMask);
  EXPECT_EQ(Context::GPU().dev_mask(), mxnet::gpu::kDevMask);
}

TEST(Context, AGpuWithNoIdIsTheCurrentOne) {
  const devhal::DeviceGuard guard({devhal::DeviceType::gpu, 3});
  EXPECT_EQ(Context::GPU().dev_id, 3);
  EXPECT_EQ(Context::CPUPinned().dev_id, 3);
  EXPECT_EQ(Context::CPU(-1).dev_id, 0);
}

TEST(Context, SavesAsEightBytes) {
  struct Bytes {
    void Write(const void* from, std::size_t size) {
      data.append(static_cast<const char*>(from), size);
    }
    std::size_t Read(void* to, std::size_t size) {
      size = data.copy(static_cast<char*>(to), size);
      data.erase(0, size);
      return size;
    }
    std::string data;
  } stream;
  Context::GPU(7).Save(&stream);
  EXPECT_EQ(stream.data, std::string("\2\0\0\0\7\0\0\0", 8));
  Context loaded;
  EXPECT_TRUE(loaded.Load(&stream));
  EXPECT_EQ(loaded, Context::GPU(7));
  EXPECT_FALSE(loaded.Load(&stream));
}

TEST_F(StorageTest, HandlesKeepTheirSizeAndContextAndMemoryIsReused) {
  for (const Context& where : {ctx, Context::CPU(1), Context::CPUPinned(0)}) {
    const Handle first = storage->Alloc(1000, where);
    EXPECT_EQ(first.size, 1000U);
    EXPECT_EQ(first.ctx, where);
    EXPECT_EQ(first.shared_pid + first.shared_id, -2);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(first.dptr) % 256, 0U);
    EXPECT_EQ(stats(where).allocated, 1024U);
    storage->Free(first);
    const Handle second = storage->Alloc(1000, where);
    EXPECT_EQ(second.dptr, first.dptr);
    storage->Free(second);
  }
  EXPECT_EQ(Storage::_GetSharedRef().get(), storage);
}

TEST_F(StorageTest, NoBytesGiveANullHandleThatCanBeFreed) {
  Handle handle{storage, 0, Context::GPU(5)};
  storage->Alloc(&handle);
  EXPECT_EQ(handle.dptr, nullptr);
  storage->Free(handle);
  storage->DirectFree(handle);
}

TEST_F(StorageTest, MisuseIsAnErrorAndHarmsNothing) {
  const Handle live = storage->Alloc(4096, ctx);
  const Handle freed = storage->Alloc(4096, ctx);
  storage->Free(freed);
  int local = 0;
  for (void* bad : {freed.dptr, static_cast<void*>(&local),
                    static_cast<void*>(static_cast<char*>(live.dptr) + 512)}) {
    const Handle handle{bad, 4096, ctx};
    EXPECT_NE(message_of<ValueError>([&] { storage->Free(handle); }).find("is not live"),
              std::string::npos);
    EXPECT_THROW(storage->DirectFree(handle), ValueError);
  }
  EXPECT_THROW(storage->Alloc(nullptr), ValueError);
  EXPECT_THROW(storage->Alloc(SIZE_MAX, ctx), devhal::OutOfMemoryError);
  EXPECT_THROW(storage->Alloc(1, Context::GPU(Context::GetGPUCount())), ValueError);
  EXPECT_THROW(storage->Alloc(1, Context::Create(static_cast<Context::DeviceType>(7))), ValueError);
  EXPECT_THROW(storage->SharedIncrementRefCount(live), ValueError);
  EXPECT_EQ(stats(ctx).allocated, 4096U);
  storage->Free(live);
}

TEST_F(StorageTest, ThreadsFreeThousandsOfHandlesInAnyOrder) {
  const auto work = [&](unsigned seed) {
    std::mt19937 random(seed);
    std::vector<Handle> handles(3000);
    for (Handle& handle : handles) handle = storage->Alloc(1 + random() % 9000, ctx);
    std::shuffle(handles.begin(), handles.end(), random);
    for (const Handle& handle : handles) EXPECT_NO_THROW(storage->Free(handle));
  };
  const std::jthread other(work, 1);
  work(2);
}

TEST_F(StorageTest, AFreeOnAnotherThreadNeitherWaitsNorExposesTheAllocatingStreamsMemory) {
  const devhal::Stream stream;
  Handle handle;
  {
    const devhal::StreamGuard guard(stream);
    handle = storage->Alloc(4096, ctx);
  }
  const Gate gate(stream);
  std::thread([&] { storage->Free(handle); }).join();
  EXPECT_GE(stats(ctx).pending, 4096U);
  const Handle next = storage->Alloc(4096, ctx);
  EXPECT_NE(next.dptr, handle.dptr);
  storage->Free(next);
}

TEST_F(StorageTest, DirectFreeWaitsForEveryStreamAndLeavesTheRestOfTheCache) {
  const Handle cached = storage->Alloc(7 * kMiB, ctx);
  const Handle direct = storage->Alloc(30 * kMiB, ctx);
  storage->Free(cached);
  const std::size_t before = stats(ctx).reserved;
  const devhal::Stream stream;
  Gate gate(stream);
  std::thread opener([&] {
    while (stats(ctx).allocated != 0) std::this_thread::yield();
    EXPECT_EQ(stats(ctx).reserved, before);
    gate.open();
  });
  storage->DirectFree(direct);
  EXPECT_TRUE(stream.query());
  opener.join();
  EXPECT_EQ(stats(ctx).reserved, 6 * kMiB);
}

TEST_F(StorageTest, TheMutexHoldsBackGrowthButNotWarmCalls) {
  EXPECT_NE(&storage->GetMutex(Context::kCPU), &storage->GetMutex(Context::kGPU));
  EXPECT_EQ(&storage->GetMutex(Context::kCPUPinned), &storage->GetMutex(Context::kGPU));
  storage->Free(storage->Alloc(100, ctx));
  const std::size_t before = stats(ctx).reserved;
  std::unique_lock lock(storage->GetMutex(ctx.dev_type));
  // Warm only while this thread is alone: one that meets another moves to an arena of its own.
  storage->Free(storage->Alloc(100, ctx));
  std::thread grower([&] { storage->Free(storage->Alloc(16 * kMiB, ctx)); });
  for (int i = 0; i < 200; ++i) {
    EXPECT_EQ(stats(ctx).reserved, before);
    std::this_thread::yield();
  }
  lock.unlock();
  grower.join();
  EXPECT_GT(stats(ctx).reserved, before);
}

TEST_F(StorageTest, VariablesAreReadWhenADeviceIsFirstUsed) {
  const Context fresh = ctx.dev_type == Context::kGPU ? Context::GPU(1) : Context::CPU(2);
  const std::string prefix = ctx.dev_type == Context::kGPU ? "MXNET_GPU_" : "MXNET_CPU_";
  const std::string type = prefix + "MEM_POOL_TYPE";
  const std::string cutoff = prefix + "MEM_POOL_ROUND_LINEAR_CUTOFF";
  setenv(type.c_str(), "Round", 1);
  setenv(cutoff.c_str(), "19", 1);
  EXPECT_EQ(message_of<ValueError>([&] { storage->Alloc(1, fresh); }),
            "the environment variable " + cutoff + " is wrong: '19' is not a number from 20 to 34");
  setenv(cutoff.c_str(), "20", 1);
  const std::array first{storage->Alloc(32, fresh), storage->Alloc(2 * kMiB + 1, fresh)};
  unsetenv(type.c_str());
  unsetenv(cutoff.c_str());
  for (const Handle& handle : first) storage->Free(handle);
  const std::array second{storage->Alloc(4095, fresh), storage->Alloc(3 * kMiB, fresh)};
  EXPECT_EQ(second[0].dptr, first[0].dptr);
  EXPECT_EQ(second[1].dptr, first[1].dptr);
  EXPECT_EQ(stats(fresh).reserved, 3 * kMiB + 4096);
  for (const Handle& handle : second) storage->DirectFree(handle);
  EXPECT_EQ(stats(fresh).reserved, 0U);
}

}  // namespace
}  // namespace mxnet
