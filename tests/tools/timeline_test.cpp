// The timeline from C++. Its contents are checked from Python, and by Perfetto.

#include <unistd.h>

#include <fstream>
#include <sstream>
#include <thread>

#include "support/streams.h"

namespace devhal::testing {
namespace {

class Tracing : public OnTestDevice {
 protected:
  ~Tracing() override { unlink(path.c_str()); }

  bool file_has(const std::string& part) const {
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str().find(part) != std::string::npos;
  }

  const std::string path = ::testing::TempDir() + "devhal-trace-" + std::to_string(getpid());
};

TEST_F(Tracing, TheEndOfTheScopeWaitsAndWrites) {
  {
    const Trace trace(path);
    const TraceRange range("a \"step\"");
    Stream(current_device(), {.name = "side"}).launch([] { const TraceRange inner("inside"); });
    -ones({4});
  }
  for (const char* part : {R"("a \"step\"")", R"("inside")", R"("neg")", "'side'"}) {
    EXPECT_TRUE(file_has(part)) << part;
  }
}

TEST_F(Tracing, WorkThatIsUnfinishedAtTheTimeoutIsLeftOut) {
  Trace trace(path);
  const Stream held;
  const Gate gate(held);
  trace.stop(0);
  EXPECT_NE(trace.summary().find("unfinished work of 1 stream"), std::string::npos);
  EXPECT_FALSE(file_has(R"("launch")"));
}

TEST_F(Tracing, TracesMayStartAndStopWhileThreadsWork) {
  std::atomic<int> rounds{0};
  std::atomic<bool> done{false};
  const auto work = [&] {
    const Tensor x = zeros({4}, DType::float32, test_host());
    for (; !done; ++rounds, rounds.notify_all()) {
      const TraceRange range("round");
      const Stream first(test_device());
      const Stream second(test_device());
      first.launch([] { const TraceRange inner("inside"); }, {}, {x});
      second.launch([] {}, {x});
      second.synchronize();
    }
  };
  const std::jthread one(work);
  const std::jthread two(work);
  for (int i = 0; i < 10; ++i) {
    Trace trace(path);
    for (int seen = rounds, last = seen + 6; seen < last; seen = rounds) rounds.wait(seen);
    trace.stop();
    EXPECT_EQ(trace.dropped(), 0);
    EXPECT_TRUE(file_has(R"("inside")"));
  }
  done = true;
}

}  // namespace
}  // namespace devhal::testing
