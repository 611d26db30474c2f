// The C++ face of users' kernels. The Python tests check their language.

#include "support/streams.h"

namespace devhal {
namespace {

using namespace testing;
using Floats = std::vector<float>;

/// Ascend compiles no kernels, so there these tests use the CPU.
class Kernels : public OnTestDevice {
 protected:
  const Device device_ = test_device().type() == DeviceType::ascend ? Device() : test_device();
  const Tensor x_{Floats{1, 2}, {2}, device_};
  const Tensor y_{Floats{10, 20}, {2}, device_};
  const Kernel axpy_{"axpy(const T* x, T* y, float a)", "y[i] += a * x[i];"};
};

TEST_F(Kernels, RunOnTheGivenStreamAndOutliveTheirObject) {
  const Stream stream(device_);
  Gate gate(stream);
  Kernel(axpy_.signature(), axpy_.body())({x_, y_, 2.0}, {.items = 2}, stream);
  y_ *= 2;
  EXPECT_FALSE(current_stream(device_).query());
  gate.open();
  EXPECT_EQ(y_.to_vector<float>(), (Floats{24, 48}));
}

TEST_F(Kernels, RefuseAWrongCallAndQueueNothing) {
  EXPECT_THROW(axpy_({x_, y_}, {.items = 2}), TypeError);
  EXPECT_THROW(axpy_({x_, y_, x_}, {.items = 2}), TypeError);
  EXPECT_THROW(axpy_({x_, y_, 2.0}, {}), ValueError);
  EXPECT_EQ(message_of<ValueError>(
                [&] { axpy_({x_, y_, 2.0}, {.items = 2}, Stream({DeviceType::cpu, 1})); }),
            "axpy: the stream belongs to cpu:1, so it cannot run work on " + device_.str());
  EXPECT_EQ(y_.to_vector<float>(), (Floats{10, 20}));
}

}  // namespace
}  // namespace devhal
