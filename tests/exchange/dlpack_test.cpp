// DLPack from C++, as a program that has its own definition of the struct uses it.

#include "devhal/dlpack.h"

#include <gtest/gtest.h>

#include <array>
#include <semaphore>

#include "devhal/devhal.h"

/// DLPack's layout, flattened.
struct DLManagedTensorVersioned {
  std::uint32_t major = 1, minor = 0;
  void* context = nullptr;
  void (*deleter)(DLManagedTensorVersioned*) = nullptr;
  std::uint64_t flags = 0;
  void* data = nullptr;
  std::int32_t device_type = 1, device_id = 0, rank = 1;
  std::uint8_t code = 2, bits = 32;
  std::uint16_t lanes = 1;
  std::int64_t *shape = nullptr, *strides = nullptr;
  std::uint64_t byte_offset = 0;
};

namespace devhal {
namespace {

/// Another library's array of three floats.
struct Foreign {
  Foreign() {
    managed.context = this;
    managed.deleter = [](auto* self) { static_cast<Foreign*>(self->context)->deleted.release(); };
    managed.data = values.data();
    managed.shape = &extent;
  }

  std::array<float, 3> values{1, 2, 3};
  std::int64_t extent = 3;
  std::counting_semaphore<> deleted{0};
  DLManagedTensorVersioned managed;
};

TEST(DLPack, AnExportDescribesTheTensorAndHoldsItsMemoryUntilTheDeleter) {
  const std::size_t before = memory_stats().allocated;
  DLManagedTensorVersioned* managed = to_dlpack(full({2, 3}, 7, DType::int32));
  EXPECT_EQ(managed->major, 1U);
  EXPECT_EQ(std::tuple(managed->device_type, managed->code, managed->bits), std::tuple(1, 0, 32));
  EXPECT_EQ(std::vector(managed->shape, managed->shape + managed->rank), std::vector({2L, 3L}));
  EXPECT_EQ(static_cast<std::int32_t*>(managed->data)[5], 7);
  EXPECT_GT(memory_stats().allocated, before);
  managed->deleter(managed);
  EXPECT_EQ(memory_stats().allocated, before);
}

TEST(DLPack, AnImportSharesMemoryAndIsDeletedOnceAfterItsQueuedUses) {
  Foreign array;
  std::binary_semaphore gate(0);
  const Stream stream;
  const StreamGuard guard(stream);
  stream.launch([&] { gate.acquire(); });
  from_dlpack(&array.managed).copy_(9);
  EXPECT_FALSE(array.deleted.try_acquire());
  gate.release();
  array.deleted.acquire();
  EXPECT_EQ(array.values[2], 9);
  EXPECT_FALSE(array.deleted.try_acquire());
}

TEST(DLPack, ARefusedArrayStaysTheCallers) {
  Foreign array;
  array.managed.lanes = 4;
  EXPECT_THROW(from_dlpack(&array.managed), TypeError);
  array.managed.lanes = 1;
  array.managed.data = nullptr;
  EXPECT_THROW(from_dlpack(&array.managed), ValueError);
  EXPECT_FALSE(array.deleted.try_acquire());
  EXPECT_THROW(from_dlpack(nullptr), ValueError);
}

}  // namespace
}  // namespace devhal
