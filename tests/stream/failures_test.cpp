#include <stdexcept>
#include <thread>

#include "support/streams.h"

namespace devhal {
namespace {

using namespace testing;
using Failures = OnTestDevice;

TEST_F(Failures, AreThrownOnceWithWhatTheFunctionThrew) {
  const Stream stream(test_device(), {.name = "decode"});
  stream.launch([] { throw std::out_of_range("frame 9"); });
  try {
    stream.synchronize();
    FAIL() << "nothing was thrown";
  } catch (const DeviceError& error) {
    const std::string message = error.what();  // A second line names the dump.
    EXPECT_EQ(message.substr(0, message.find('\n')),
              "launch failed on stream " + std::to_string(stream.id()) + " 'decode' of " +
                  test_device().str() + ": frame 9");
    EXPECT_THROW(std::rethrow_exception(error.cause()), std::out_of_range);
  }
  stream.synchronize();
  stream.launch([] { throw 42; });  // NOLINT(bugprone-std-exception-baseclass)
  EXPECT_THROW(stream.synchronize(), DeviceError);
  EXPECT_THROW(stream.launch(nullptr), ValueError);
}

TEST_F(Failures, ComeFromAFunctionThatCanOnlyBeMovedToo) {
  const Stream stream;
  int seen = 0;
  stream.launch([&seen, owned = std::make_unique<int>(7)]() mutable {
    seen = *std::exchange(owned, nullptr);
    throw std::runtime_error("boom");
  });
  EXPECT_THROW(stream.synchronize(), DeviceError);
  EXPECT_EQ(seen, 7);
}

TEST_F(Failures, PoisonWhatShouldHaveBeenWrittenUntilItIsOverwritten) {
  const Tensor bad = zeros({4}, DType::float32, test_host());
  const Stream stream;
  Gate gate(stream);
  stream.launch([] { throw std::runtime_error("boom"); }, {}, {bad});
  const Tensor derived = (bad + 1).to(test_device()) * 2;
  gate.open();
  EXPECT_THROW(derived.to_vector<float>(), DeviceError);
  EXPECT_NE(message_of<DeviceError>([&] { derived.to_vector<float>(); }).find(": boom"),
            std::string::npos);
  EXPECT_THROW(StreamAccess(stream, {derived}, {}), DeviceError);
  derived.copy_(3);
  EXPECT_EQ(derived.to_vector<float>(), std::vector<float>(4, 3));
}

TEST_F(Failures, AReadThatThrowsNeverWritesItsDestinationLater) {
  const Tensor values = ones({1 << 18});
  std::vector<float> destination(1 << 18, 0);
  current_stream().launch([] { throw std::runtime_error("earlier"); });
  EXPECT_THROW(values.copy_to_host(destination.data()), DeviceError);
  destination.assign(destination.size(), 5);
  synchronize();
  EXPECT_EQ(destination.back(), 5);
}

TEST_F(Failures, AFunctionThatWaitsForItsOwnStreamFailsInsteadOfHanging) {
  const Stream stream;
  stream.launch([&] { stream.synchronize(); });
  EXPECT_NE(message_of<DeviceError>([&] { stream.synchronize(kPatience); }).find("may not submit"),
            std::string::npos);
}

TEST_F(Failures, OfManyThreadsStayApartWhileTheyShareASmallOpCache) {
  configure({.max_opqueue_num = 3, .err_msg_mode = ErrorScope::thread});
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (std::int64_t id = 2; id < 6; ++id) {
    threads.emplace_back([id] {
      for (std::int64_t rows = 2; rows < 30; ++rows) {
        EXPECT_EQ((ones({rows % 5 + 2, 1}) + ones({id})).to_vector<float>().back(), 2);
        const std::string message = message_of<ValueError>([&] { ones({id}) + ones({9}); });
        EXPECT_EQ(last_error(), message);
      }
    });
  }
  threads.clear();
  EXPECT_EQ(op_cache_info().size, 3U);
  EXPECT_THROW(configure({.max_opqueue_num = SIZE_MAX}), ValueError);
  configure({.max_opqueue_num = 0, .err_msg_mode = ErrorScope::process});
}

}  // namespace
}  // namespace devhal
