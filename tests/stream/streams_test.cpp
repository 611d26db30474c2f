#include "support/streams.h"

#include <sys/resource.h>

#include <cstring>
#include <latch>
#include <numeric>
#include <thread>
#include <vector>

namespace devhal {
namespace {

using namespace testing;
using Streams = OnTestDevice;
using Buffers = OnTestDevice;

TEST_F(Streams, RunTasksInOrderThroughManyTurnsOfTheQueue) {
  const Stream stream;
  std::vector<int> order;
  std::vector<int> expected(test_device().is_host() ? 20'000 : 3000);
  std::iota(expected.begin(), expected.end(), 0);
  for (const int i : expected) stream.launch([&order, i] { order.push_back(i); });
  stream.synchronize();
  EXPECT_EQ(order, expected);
}

TEST_F(Streams, OverlapEachOtherAndTheHost) {
  std::latch meeting(3);
  const std::array<Stream, 2> streams{Stream(), Stream()};
  for (const Stream& stream : streams) stream.launch([&] { meeting.arrive_and_wait(); });
  EXPECT_FALSE(streams[0].query());
  meeting.arrive_and_wait();
  synchronize();
  EXPECT_TRUE(streams[0].query());
}

TEST_F(Streams, PlayPingPongWithTwoEvents) {
  const Stream left;
  const Stream right;
  Event served;
  Event returned;
  int ball = 0;  // Not atomic: the events alone order it.
  for (int round = 0; round < 1000; ++round) {
    left.wait_event(returned);
    left.launch([&, round] { ball += ball == 2 * round ? 1 : 0; });
    served.record(left);
    right.wait_event(served);
    right.launch([&, round] { ball += ball == 2 * round + 1 ? 1 : 0; });
    returned.record(right);
  }
  returned.synchronize();
  EXPECT_EQ(ball, 2000);
}

TEST_F(Streams, DropWhatAFunctionCapturedBeforeItsPointCompletes) {
  const Stream stream;
  const auto captured = std::make_shared<int>();
  stream.launch([captured] {});
  stream.synchronize();
  EXPECT_EQ(captured.use_count(), 1);
}

TEST_F(Streams, GuardsNestAndBelongToTheirThread) {
  const Stream outer;
  const Stream elsewhere(Device(DeviceType::cpu, 2));
  {
    const StreamGuard first(outer);
    {
      const StreamGuard second(elsewhere);
      EXPECT_EQ(current_device(), elsewhere.device());
      EXPECT_EQ(current_stream(test_device()), outer);
      std::thread([] { EXPECT_EQ(current_stream(), default_stream(test_device())); }).join();
      const DeviceGuard third(Device(DeviceType::gpu, 321));
      EXPECT_EQ(current_device().str(), "gpu:321");
    }
    EXPECT_EQ(current_stream(), outer);
  }
  EXPECT_EQ(current_stream(), default_stream());
  EXPECT_EQ(Stream::from_id(outer.id()), outer);
}

TEST_F(Streams, ThreadsThatCrossTwoTensorsNeitherDeadlockNorLoseAnUpdate) {
  constexpr int kRounds = 500;
  const Tensor total = zeros({1}, DType::int64);
  const std::array pair = {ones({1}, DType::int64), ones({1}, DType::int64)};
  const Stream shared;
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (std::size_t t = 0; t < 4; ++t) {
    threads.emplace_back([&, t] {
      const StreamGuard guard(t < 2 ? Stream() : shared);
      for (int round = 0; round < kRounds; ++round) {
        if (round % 16 == 0) current_stream().launch([] {});
        pair[t % 2] *= pair[1 - t % 2];
        total += pair[t % 2];
      }
    });
  }
  threads.clear();
  EXPECT_EQ(total.to_vector<std::int64_t>()[0], 4 * kRounds);
}

TEST_F(Streams, ABlockingEventSleepsInsteadOfSpinning) {
  const Stream stream;
  const Gate gate(stream);
  const auto sleeps = [](const Event& event) {
    rusage before{};
    rusage after{};
    getrusage(RUSAGE_THREAD, &before);
    for (int i = 0; i < 200; ++i) EXPECT_THROW(event.synchronize(50e-6), TimeoutError);
    getrusage(RUSAGE_THREAD, &after);
    return after.ru_nvcsw - before.ru_nvcsw;
  };
  EXPECT_GT(sleeps(stream.record_event(Event({.blocking = true}))), 100);
  EXPECT_LT(sleeps(stream.record_event(Event())), 100);
}

TEST_F(Buffers, AFreeCountsAsAUseOnTheAllocatingAndTheFreeingStream) {
  for (const std::size_t bytes : {std::size_t{64}, std::size_t{4} << 20}) {
    for (const bool hold_the_first : {true, false}) {
      const Stream first;
      const Stream last;
      Buffer buffer = (StreamGuard(first), Buffer(bytes));
      const NativeMemory place = buffer.native_memory();
      const Gate gate(hold_the_first ? first : last);
      {
        const StreamGuard guard(last);
        buffer = {};
        EXPECT_FALSE(Buffer(bytes).native_memory() == place);
      }
      const StreamGuard guard(first);
      EXPECT_FALSE(Buffer(bytes).native_memory() == place);
    }
  }
}

TEST_F(Buffers, DeclaredUsesAreOrderedByByteRange) {
  const Buffer buffer(16, test_host());
  auto* const bytes = static_cast<char*>(buffer.data());
  const Stream writer;
  const Stream reader;
  char seen = 0;
  Gate gate(writer);
  writer.launch([=] { std::memset(bytes, 7, 8); }, {}, {Region(buffer, 0, 8)});
  reader.launch([=] { bytes[8] = 1; }, {}, {Region(buffer, 8, 8)});
  reader.synchronize(kPatience);
  reader.launch([=, &seen] { seen = bytes[7]; }, {buffer});
  EXPECT_THROW(reader.synchronize(0.005), TimeoutError);
  gate.open();
  reader.synchronize();
  EXPECT_EQ(seen, 7);
  EXPECT_THROW(Region(buffer, 8, SIZE_MAX), IndexError);
  EXPECT_EQ(Buffer(0).data(), nullptr);
}

}  // namespace
}  // namespace devhal
