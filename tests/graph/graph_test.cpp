// The C++ face of graphs. The Python tests and the random programs check what replays compute.

#include <latch>
#include <stdexcept>
#include <thread>

#include "support/streams.h"

namespace devhal {
namespace {

using namespace testing;
using Graphs = OnTestDevice;

TEST_F(Graphs, LeaveNothingBehindIfTheConstructorsFunctionThrows) {
  const Tensor x = ones({1});
  const auto captured = std::make_shared<int>();
  synchronize();
  const std::size_t allocated = memory_stats().allocated;
  const auto queue_work = [&] {
    x += x * 2;
    current_stream().launch([captured] {});
    throw std::range_error("midway");
  };
  EXPECT_THROW(const Graph graph(queue_work), std::range_error);
  EXPECT_EQ(captured.use_count(), 1);
  EXPECT_EQ(memory_stats().allocated, allocated);
  x += 1;
  EXPECT_EQ(x.to_vector<float>()[0], 2);
}

TEST_F(Graphs, CanBeCapturedAgainAfterAnotherThreadCancels) {
  const Tensor x = zeros({1});
  Graph graph;
  graph.begin_capture();
  x += 100;
  std::thread([&] { graph.cancel_capture(); }).join();
  x += 10;
  EXPECT_THROW(graph.end_capture(), ValueError);
  EXPECT_THROW(graph.replay(), ValueError);

  graph.begin_capture();
  x += 1;
  graph.end_capture();
  graph.replay();
  EXPECT_EQ(x.to_vector<float>()[0], 11);
}

TEST_F(Graphs, CanBeCancelledWhileTheirThreadRecords) {
  const Stream stream;
  for (int round = 0; round < 20; ++round) {
    const auto runs = std::make_shared<std::atomic<int>>(0);
    std::latch recording(1);
    Graph graph;
    graph.begin_capture();
    std::thread canceller([&] {
      recording.wait();
      graph.cancel_capture();
    });
    int launches = 0;
    while (*runs == 0) {
      stream.launch([runs] { ++*runs; });
      if (++launches == 1) recording.count_down();
      std::this_thread::yield();
    }
    canceller.join();
    stream.synchronize();
    EXPECT_LT(*runs, launches);
    EXPECT_EQ(runs.use_count(), 1);
  }
}

TEST_F(Graphs, KeepAMoveOnlyFunctionUntilTheirLastReplayEnds) {
  const Stream stream;
  const auto runs = std::make_shared<int>(0);
  Gate gate(stream);
  {
    const Graph graph(
        [&] { stream.launch([runs, step = std::make_unique<int>(2)] { *runs += *step; }); });
    for (int i = 0; i < 3; ++i) graph.replay(stream);
  }
  EXPECT_EQ(runs.use_count(), 2);
  gate.open();
  stream.synchronize();
  EXPECT_EQ(*runs, 6);
  EXPECT_EQ(runs.use_count(), 1);
}

TEST_F(Graphs, RefuseAStreamOfAnotherDevice) {
  const Tensor x = zeros({1});
  const Graph graph([&] { x += 1; });
  EXPECT_EQ(graph.device(), test_device());
  EXPECT_EQ(
      message_of<ValueError>([&] { graph.replay(Stream({DeviceType::cpu, 1})); }),
      "replay: the stream belongs to cpu:1, so it cannot run a graph of " + test_device().str());
  EXPECT_EQ(x.to_vector<float>()[0], 0);
}

}  // namespace
}  // namespace devhal
