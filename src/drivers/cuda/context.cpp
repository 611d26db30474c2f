#include "drivers/cuda/context.h"

#include <array>

#include "base/text.h"
#include "devhal/error.h"

namespace devhal::detail::cuda {
namespace {

cu::Device device_for(int id) {
  cu::initialize();
  int count = 0;
  cu::api().cuDeviceGetCount(&count);
  if (id >= count) {  // With MIG, NVML counts more.
    throw ValueError(concat("gpu:", id, " does not exist: CUDA lets this process use ", count));
  }
  cu::Device device = 0;
  cu::api().cuDeviceGet(&device, id);
  return device;
}

int attribute_of(cu::Device device, cu::Attribute which) {
  int value = 0;
  cu::api().cuDeviceGetAttribute(&value, which, device);
  return value;
}

}  // namespace

DeviceProperties describe_gpu(int id) {
  const cu::Device device = device_for(id);
  std::array<char, 256> name{};
  cu::api().cuDeviceGetName(name.data(), name.size() - 1, device);
  DeviceProperties properties{
      .name = name.data(),
      .major = attribute_of(device, cu::Attribute::capability_major),
      .minor = attribute_of(device, cu::Attribute::capability_minor),
      .is_multi_gpu_board = attribute_of(device, cu::Attribute::multi_gpu_board) != 0,
      .is_integrated = attribute_of(device, cu::Attribute::integrated) != 0,
      .multi_processor_count = attribute_of(device, cu::Attribute::multiprocessor_count),
      .warp_size = attribute_of(device, cu::Attribute::warp_size)};
  cu::api().cuDeviceTotalMem_v2(&properties.total_memory, device);
  return properties;
}

Context::Context(int id) : id_(id), properties_(describe_gpu(id)), device_(device_for(id)) {
  cu::api().cuDevicePrimaryCtxRetain(&handle_, device_);
}

// NOLINTNEXTLINE(bugprone-exception-escape): `api` throws only until it has loaded.
Context::~Context() {
  if (!cu::spoiled_by_fork()) cu::api().cuDevicePrimaryCtxRelease_v2.attempt(device_);
}

int Context::attribute(cu::Attribute which) const { return attribute_of(device_, which); }

cu::AllocationProperties Context::allocation_properties() const {
  cu::AllocationProperties properties;
  properties.location.id = device_;
  properties.flags.rdma_capable = attribute(cu::Attribute::rdma_with_virtual_memory) != 0 ? 1 : 0;
  return properties;
}

Current::Current(const Context& context) : api_(cu::api()) {
  if (cu::spoiled_by_fork()) [[unlikely]]
    cu::initialize();  // Throws the explanation.
  cu::Context current = nullptr;
  api_.cuCtxGetCurrent(&current);
  if (current == context.handle()) return;
  api_.cuCtxPushCurrent_v2(context.handle());
  pushed_ = true;
}

Current::~Current() {
  cu::Context popped = nullptr;
  if (pushed_) api_.cuCtxPopCurrent_v2.attempt(&popped);
}

CurrentBesideCapture::CurrentBesideCapture(const Context& context) : Current(context) {
  api_.cuThreadExchangeStreamCaptureMode(&mode_);
}

CurrentBesideCapture::~CurrentBesideCapture() {
  api_.cuThreadExchangeStreamCaptureMode.attempt(&mode_);
}

}  // namespace devhal::detail::cuda
