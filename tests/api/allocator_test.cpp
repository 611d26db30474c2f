#include <cstring>
#include <list>
#include <random>
#include <thread>

#include "support/streams.h"

namespace devhal::testing {
namespace {

using ::testing::IsSubstring;

constexpr std::size_t kMiB = std::size_t{1} << 20;
const Device kOwn(DeviceType::cpu, 9);

bool has_addresses() { return Buffer(1, test_device()).data() != nullptr; }

class Pointers : public OnTestDevice {
 protected:
  void SetUp() override {
    OnTestDevice::SetUp();
    synchronize(test_device());
    empty_cache(test_device());
  }
  void TearDown() override {
    configure({.memory_limit = Settings::kDefaultLimit}, test_device());
    OnTestDevice::TearDown();
  }

  Stream first{test_device()};
  Stream second{test_device()};
};

TEST_F(Pointers, AStreamReusesWhatItFreedAtOnceAndAnotherOnlyAfterItsWork) {
  if (!has_addresses()) {
    EXPECT_PRED_FORMAT2(IsSubstring, "has no addresses",
                        message_of<ValueError>([&] { return allocate(1, first); }));
    return;
  }
  for (const std::size_t bytes : {std::size_t{100}, 4 * kMiB}) {
    void* const pointer = allocate(bytes, first);
    Gate gate(first);
    deallocate(pointer, first);
    void* const others = allocate(bytes, second);
    EXPECT_NE(others, pointer);
    // An accelerator's stream has the gate held back, and native work would overtake that.
    void* const own = allocate(bytes, first);
    EXPECT_EQ(own == pointer, test_device().is_host());
    deallocate(own, first);
    deallocate(others, second);
    gate.open();
    synchronize(test_device());
    EXPECT_EQ(memory_stats(test_device()).pending, 0);
  }
}

TEST_F(Pointers, ARecordedStreamCountsWithTheWorkThatItHasAtTheFree) {
  if (!has_addresses()) return;
  void* const pointer = allocate(4096, first);
  record_stream(pointer, second);
  const Gate gate(second);
  deallocate(pointer, first);
  void* const next = allocate(4096, first);
  EXPECT_NE(next, pointer);
  EXPECT_GE(memory_stats(test_device()).pending, 4096);
  deallocate(next, first);
}

TEST_F(Pointers, AtTheLimitARequestWaitsForAnotherStreamsWork) {
  if (!has_addresses()) return;
  void* const pointer = allocate(6 * kMiB, first);
  const std::size_t limit = memory_stats(test_device()).reserved;
  configure({.memory_limit = limit}, test_device());
  std::atomic<bool> finished{false};
  Gate gate(first);
  first.launch([&] { finished = true; });
  deallocate(pointer, first);
  std::jthread asker([&] {
    void* const next = allocate(6 * kMiB, second);
    EXPECT_TRUE(finished);
    deallocate(next, second);
  });
  EXPECT_THROW(first.synchronize(0.02), TimeoutError);
  gate.open();
  asker.join();
  EXPECT_THROW(static_cast<void>(allocate(limit + 1, first)), OutOfMemoryError);
}

TEST_F(Pointers, AWrongPointerIsAnErrorThatChangesNothing) {
  if (!has_addresses()) return;
  const std::size_t before = memory_stats(test_device()).allocated;
  EXPECT_EQ(allocate(0, first), nullptr);
  deallocate(nullptr, first);
  record_stream(nullptr, first);
  auto* const pointer = static_cast<std::byte*>(allocate(1024, first));
  const Buffer buffer(512, test_device());
  std::pmr::vector<char> container(5000, memory_resource(kOwn));
  for (void* const wrong :
       std::initializer_list<void*>{pointer + 512, buffer.data(), container.data()}) {
    EXPECT_THROW(deallocate(wrong, first), ValueError);
    EXPECT_THROW(record_stream(wrong, first), ValueError);
  }
  EXPECT_EQ(memory_stats(test_device()).allocated, before + 1536);
  deallocate(pointer, second);
  EXPECT_PRED_FORMAT2(IsSubstring, "freed already",
                      message_of<ValueError>([&] { deallocate(pointer, first); }));
  EXPECT_EQ(memory_stats(test_device()).allocated, before + 512);
}

TEST(MemoryResource, SmallObjectsShareBlocksAndAllGoBack) {
  {
    const std::pmr::list<std::int64_t> numbers(100'000, 7, memory_resource(kOwn));
    EXPECT_EQ(memory_stats(kOwn).allocated, (100'000 * 32 + 16383) / 16384 * 16384);
  }
  EXPECT_EQ(memory_stats(kOwn).allocated, 0);
  EXPECT_EQ(memory_resource(kOwn), memory_resource(kOwn));
  EXPECT_NE(*memory_resource(kOwn), *memory_resource());
}

TEST(MemoryResource, ObjectsOfAnySizeAndAlignmentKeepTheirBytesAcrossThreads) {
  struct Object {
    unsigned char* data;
    std::size_t bytes;
    std::size_t alignment;
  };
  std::pmr::memory_resource& resource = *memory_resource(kOwn);
  const auto release = [&](const Object& object) {
    const std::string expected(object.bytes, static_cast<char>(object.bytes));
    EXPECT_EQ(std::memcmp(object.data, expected.data(), object.bytes), 0);
    resource.deallocate(object.data, object.bytes, object.alignment);
  };
  std::array<std::vector<Object>, 4> live;
  std::vector<std::jthread> threads;
  threads.reserve(live.size());
  for (std::vector<Object>& own : live) {
    threads.emplace_back([&, seed = threads.size()] {
      std::mt19937 random(seed);
      for (int step = 0; step < 4000; ++step) {
        const std::size_t bytes = random() % (std::size_t{2} << random() % 12);
        const std::size_t alignment = std::size_t{1} << random() % (step % 8 == 0 ? 14 : 7);
        auto* const data = static_cast<unsigned char*>(resource.allocate(bytes, alignment));
        EXPECT_EQ(reinterpret_cast<std::uintptr_t>(data) % alignment, 0);
        std::memset(data, static_cast<int>(bytes), bytes);
        own.push_back({data, bytes, alignment});
        if (random() % 3 != 0) continue;
        release(std::exchange(own[random() % own.size()], own.back()));
        own.pop_back();
      }
    });
  }
  threads.clear();
  for (const std::vector<Object>& own : live) std::ranges::for_each(own, release);
  EXPECT_EQ(memory_stats(kOwn).allocated, 0);
}

TEST(MemoryResource, RunningOutIsBadAllocWithTheReason) {
  configure({.memory_limit = 4 * kMiB}, kOwn);
  std::pmr::vector<char> bytes(memory_resource(kOwn));
  EXPECT_PRED_FORMAT2(IsSubstring, "cpu:9 is out of memory",
                      message_of<std::bad_alloc>([&] { bytes.resize(8 * kMiB); }));
  const volatile std::size_t huge = SIZE_MAX;
  EXPECT_THROW(static_cast<void>(memory_resource(kOwn)->allocate(huge, 4096)), std::bad_alloc);
  bytes.resize(3 * kMiB);
  configure({.memory_limit = Settings::kDefaultLimit}, kOwn);
}

TEST(MemoryResource, AWrongFreeIsAnErrorThatChangesNothing) {
  std::pmr::memory_resource& resource = *memory_resource(kOwn);
  for (const std::size_t bytes : {48, 5000}) {
    auto* const kept = static_cast<std::byte*>(resource.allocate(bytes));
    void* const freed = resource.allocate(bytes);
    resource.deallocate(freed, bytes);
    EXPECT_THROW(resource.deallocate(freed, bytes), ValueError);
    EXPECT_THROW(resource.deallocate(kept + 16, bytes), ValueError);
    EXPECT_THROW(resource.deallocate(kept, 200), ValueError);
    EXPECT_THROW(resource.deallocate(&resource, bytes), ValueError);
    EXPECT_THROW(memory_resource()->deallocate(kept, bytes), ValueError);
    resource.deallocate(kept, bytes);
  }
  EXPECT_EQ(memory_stats(kOwn).allocated, 0);
  EXPECT_THROW(memory_resource(Device(DeviceType::gpu)), ValueError);
  EXPECT_THROW(memory_resource(Device(DeviceType::cpu_shared)), ValueError);
}

}  // namespace
}  // namespace devhal::testing
