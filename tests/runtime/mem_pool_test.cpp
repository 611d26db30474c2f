// The C++ face of MemPool, and the kinds of memory that Python does not have.

#include <cstdlib>
#include <cstring>
#include <future>
#include <vector>

#include "support/streams.h"

namespace devhal {
namespace {

using namespace testing;
using MemPools = OnTestDevice;

constexpr std::size_t kMiB = std::size_t{1} << 20;

TEST_F(MemPools, GetTheTensorsAndBuffersOfTheInnermostGuard) {
  const MemPool outer({.name = "outer"});
  const MemPool inner({.limit = 1024});
  const MemPoolGuard in_outer(outer);
  const Tensor x = ones({256});
  {
    const MemPoolGuard in_inner(inner);
    const Buffer buffer(1000);
    EXPECT_THROW(ones({1}), OutOfMemoryError);
  }
  const Tensor y = x + x;
  EXPECT_EQ(outer.memory_stats().allocated, 2048U);
  EXPECT_EQ(inner.memory_stats().peak_allocated, 1024U);
  EXPECT_EQ(inner.memory_stats().allocated, 0U);
}

TEST_F(MemPools, LeaveTheStandardContainersAwake) {
  const MemPool pool;
  const MemPoolGuard guard(pool);
  const std::pmr::vector<char> values(kMiB, 7, memory_resource());
  pool.sleep();
  EXPECT_EQ(values.back(), 7);
}

TEST_F(MemPools, SleepOnlyAfterWorkThatDidNotDeclareItsPointer) {
  const MemPool pool;
  const Stream stream{Device()};
  char* data = nullptr;
  {
    const MemPoolGuard guard(pool);
    data = static_cast<char*>(allocate(2 * kMiB, stream));
  }
  Gate gate(stream);
  stream.launch([data] { std::memset(data, 5, 2 * kMiB); });
  auto sleep = std::async(std::launch::async, [&] { pool.sleep(/*keep=*/true); });
  EXPECT_EQ(sleep.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  gate.open();
  sleep.get();
  EXPECT_EQ(data[kMiB], 0);
  pool.wake();
  EXPECT_EQ(data[kMiB], 5);
  deallocate(data, stream);
}

TEST_F(MemPools, TakeAWholeGrowingTensorFromTheirAllocatorAtItsFirstCommit) {
  static std::atomic<std::size_t> live;
  const PluggableAllocator allocator(
      [](std::size_t bytes, int, void*) { return live += bytes, std::malloc(bytes); },
      [](void* pointer, std::size_t bytes, void*) { live -= bytes, std::free(pointer); });
  const DeviceGuard on_cpu{Device()};
  {
    const MemPool pool({.allocator = allocator});
    const MemPoolGuard guard(pool);
    const Tensor cache = empty_uncommitted({1000});
    EXPECT_EQ(live, 0U);
    cache.slice(0, 2).commit();
    cache.slice(0, 2).copy_(3);
    EXPECT_EQ(cache.slice(0, 2).to_vector<float>(), (std::vector<float>{3, 3}));
    EXPECT_EQ(live, 4000U);
    synchronize();
  }
  EXPECT_EQ(live, 0U);
}

}  // namespace
}  // namespace devhal
