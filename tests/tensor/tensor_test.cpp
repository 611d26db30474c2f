// The C++ face of tensors. The Python tests check every op and dtype against NumPy.

#include "support/streams.h"

namespace devhal {
namespace {

using namespace testing;
using Tensors = OnTestDevice;
using Floats = std::vector<float>;

TEST_F(Tensors, ComputeWithOperatorsNumbersAndViews) {
  const Tensor a(Floats{1, 2, 3, 4, 5, 6}, {2, 3});
  EXPECT_EQ((1 - a[-1] * 2.0).to_vector<float>(), (Floats{-7, -9, -11}));
  EXPECT_EQ(ops::matmul(a, a, false, true).to_vector<float>(), (Floats{14, 32, 32, 77}));
  EXPECT_EQ(ops::sum(a, 0).to_vector<float>(), (Floats{5, 7, 9}));
  EXPECT_EQ(ops::sum(a, Shape{0, 1}, true).shape(), (Shape{1, 1}));
  a.reshape({-1}).slice(1, 3) /= 2;
  EXPECT_EQ(ops::relu(a - 1.5)[0].to_vector<float>(), (Floats{0, 0, 0}));
  EXPECT_EQ((ops::cast(a, DType::int8) / 2).dtype(), DType::float64);
  EXPECT_EQ(ones({1, 1, 1, 1, 1, 2}).reshape({2, 1, 1, 1, 1, 1})[1].to_vector<float>(), Floats{1});
}

TEST_F(Tensors, RefuseMisuseWithItsCause) {
  const Tensor a = ones({2, 3});
  EXPECT_EQ(message_of<ValueError>([&] { ops::matmul(a, ones({4, 5})); }),
            "matmul: shapes (2, 3) and (4, 5) do not fit: 3 != 4");
  EXPECT_THROW(Tensor(Floats{1, 2}, {3}), ValueError);
  EXPECT_THROW(Tensor(nullptr, {3}, DType::int8), ValueError);
  EXPECT_THROW(a.to_vector<double>(), TypeError);
  EXPECT_THROW(a.copy_to_host(nullptr), ValueError);
  EXPECT_THROW(a.slice(1, 3), IndexError);
  EXPECT_THROW(ops::add(1, 2), TypeError);
  EXPECT_THROW(ones({2}, DType::int32) += 0.5, TypeError);
  EXPECT_THROW(empty({INT64_MAX, 2}), ValueError);
  EXPECT_THROW(empty({std::int64_t{1} << 50}), OutOfMemoryError);
  EXPECT_EQ(ops::sum(a).to_vector<float>(), Floats{6});
}

}  // namespace
}  // namespace devhal
