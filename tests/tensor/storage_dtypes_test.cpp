// Views, storage dtypes, unsigned numbers, `out` and read-only imports, from C++ and C.

#include <complex>

#include "devhal/c_api.h"
#include "devhal/detail/dlpack.h"
#include "support/streams.h"

namespace devhal {
namespace {

using namespace testing;
using Values = OnTestDevice;
using Floats = std::vector<float>;

TEST_F(Values, AnUnsignedNumberBeyondInt64KeepsItsValueOrThrows) {
  EXPECT_EQ(full({1}, UINT64_MAX).to_vector<float>(), Floats{0x1p64F});
  EXPECT_EQ((ones({1}) * UINT64_MAX).to_vector<float>(), Floats{0x1p64F});
  EXPECT_EQ(full({1}, UINT64_MAX, DType::uint64).to_vector<std::uint64_t>()[0], UINT64_MAX);
  EXPECT_THROW(full({1}, UINT64_MAX, DType::int64), OverflowError);
  EXPECT_THROW(ones({1}, DType::int64) + UINT64_MAX, OverflowError);
  EXPECT_EQ((ones({1}, DType::int8) + std::size_t{2}).to_vector<std::int8_t>()[0], 3);
}

TEST_F(Values, ATensorOverABufferSharesItsMemoryAndOutlivesIt) {
  Buffer buffer(16);
  const Tensor floats = Tensor(buffer).view(DType::float32);
  EXPECT_EQ(floats.native_memory(), buffer.native_memory());
  buffer = Buffer();
  floats.copy_(Tensor(Floats{1, 2, 3, 4}, {4}));
  EXPECT_EQ(floats.view(DType::complex64).to_vector<std::complex<float>>()[1],
            std::complex(3.F, 4.F));
  EXPECT_EQ(Tensor(buffer).shape(), Shape{0});
}

TEST_F(Values, OpsWriteIntoAGivenTensor) {
  const Tensor a(Floats{1, 2, 3, 4}, {2, 2});
  const Tensor out = zeros_like(a[0]);
  ops::matmul_out(a, a, a);
  ops::sum_out(out, a, Shape{0});
  ops::sub_out(out, 1, out);
  EXPECT_EQ(out.to_vector<float>(), (Floats{-21, -31}));
  EXPECT_THROW(ops::neg_out(out, a), ValueError);
}

TEST_F(Values, AReadOnlyImportIsReadButNeverWritten) {
  const Tensor original = ones({2}, DType::float32, Device());
  DLManagedTensorVersioned* managed = to_dlpack(original);
  reinterpret_cast<detail::dlpack::Versioned*>(managed)->flags |= detail::dlpack::kReadOnly;
  const Tensor tensor = from_dlpack_no_copy(managed);
  EXPECT_EQ(tensor.data(), original.data());
  EXPECT_THROW(tensor.slice(0, 1) += 1, ValueError);
  EXPECT_THROW(Stream(Device()).launch([] {}, {}, {tensor}), ValueError);
  EXPECT_EQ((tensor + 1).to_vector<float>(), (Floats{2, 2}));
}

TEST_F(Values, CViewsAndCastsTheStorageDTypes) {
  const std::array<std::uint16_t, 2> halves = {1, 2};
  const std::int64_t extent = 2;
  const auto type = static_cast<devhal_device_type>(current_device().type());
  devhal_stream* stream = nullptr;
  devhal_tensor *tensor = nullptr, *view = nullptr, *cast = nullptr;
  ASSERT_EQ(devhal_stream_default(type, 0, &stream), DEVHAL_OK);
  ASSERT_EQ(devhal_tensor_from_host(type, 0, DEVHAL_UINT16, &extent, 1, halves.data(), &tensor),
            DEVHAL_OK);
  EXPECT_EQ(devhal_tensor_view(tensor, DEVHAL_COMPLEX64, &view), DEVHAL_VALUE_ERROR);
  EXPECT_EQ(devhal_unary(stream, DEVHAL_ABS, tensor, &cast), DEVHAL_TYPE_ERROR);
  ASSERT_EQ(devhal_tensor_view(tensor, DEVHAL_UINT32, &view), DEVHAL_OK);
  ASSERT_EQ(devhal_cast(stream, view, DEVHAL_FLOAT32, &cast), DEVHAL_OK);
  float value = 0;
  EXPECT_EQ(devhal_read(stream, cast, &value, sizeof value), DEVHAL_OK);
  EXPECT_EQ(value, 0x20001);
  for (devhal_tensor* each : {tensor, view, cast}) devhal_tensor_free(each);
  devhal_stream_free(stream);
}

}  // namespace
}  // namespace devhal
