#include <stdexcept>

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
    EXPECT_EQ(error.what(), "launch failed on stream " + std::to_string(stream.id()) +
                                " 'decode' of " + test_device().str() + ": frame 9");
    EXPECT_THROW(std::rethrow_exception(error.cause()), std::out_of_range);
  }
  stream.synchronize();
  stream.launch([] { throw 42; });  // NOLINT(bugprone-std-exception-baseclass)
  EXPECT_THROW(stream.synchronize(), DeviceError);
  EXPECT_THROW(stream.launch(nullptr), ValueError);
}

TEST_F(Failures, PoisonWhatShouldHaveBeenWrittenUntilItIsOverwritten) {
  const Tensor bad = zeros({4}, DType::float32, test_host());
  const Stream stream;
  Gate gate(stream);
  stream.launch([] { throw std::runtime_error("boom"); }, {}, {bad});
  const Tensor derived = (bad + 1).to(test_device()) * 2;
  gate.open();
  EXPECT_THROW(derived.to_vector<float>(), DeviceError);
  EXPECT_TRUE(message_of<DeviceError>([&] { derived.to_vector<float>(); }).ends_with("boom"));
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

}  // namespace
}  // namespace devhal
