// Enqueued functions, and the names of users' work.

#include <stdexcept>

#include "support/streams.h"

namespace devhal {
namespace {

using namespace testing;
using UserWork = OnTestDevice;

TEST_F(UserWork, EnqueueDoesNotBlockAndPassesTheHandleAfterAnotherStreamsWrite) {
  const Stream writer, reader;
  const Tensor x = empty({1}, DType::int32, test_host());
  std::int32_t* const data = x.data<std::int32_t>();
  std::int32_t seen = 0;
  std::uintptr_t handle = 1;
  Gate gate(writer);
  writer.launch([data] { *data = 7; }, {}, {x});
  reader.enqueue(
      [&](std::uintptr_t native) {
        handle = native;
        seen = *data;
      },
      {x});
  EXPECT_FALSE(reader.query());
  gate.open();
  reader.synchronize();
  EXPECT_EQ(seen, 7);
  EXPECT_EQ(handle, reader.native_handle());
}

TEST_F(UserWork, AnEnqueuedFunctionThatThrowsIsNamedAndPoisonsWhatItWrites) {
  const Stream stream;
  const Tensor x = zeros({1});
  stream.enqueue([](std::uintptr_t) { throw std::runtime_error("no plan"); }, {}, {x}, "conv");
  EXPECT_TRUE(message_of<DeviceError>([&] { stream.synchronize(); }).starts_with("conv failed"));
  EXPECT_THROW(x.to_vector<float>(), DeviceError);
}

TEST_F(UserWork, EnqueueRefusesAnEmptyFunction) { EXPECT_THROW(Stream().enqueue({}), ValueError); }

TEST_F(UserWork, ALaunchKeepsItsOwnCopyOfItsName) {
  const Stream stream;
  std::string name = "decode";
  Gate gate(stream);
  stream.launch([owned = std::make_unique<int>()] { throw std::runtime_error("bad"); }, {}, {},
                name);
  name.assign("reused");
  gate.open();
  EXPECT_TRUE(message_of<DeviceError>([&] { stream.synchronize(); }).starts_with("decode failed"));
}

}  // namespace
}  // namespace devhal
