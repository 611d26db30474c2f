// NVML. It ignores CUDA_VISIBLE_DEVICES and leaves CUDA uninitialized. Its header is missing from
// some toolkits, so its few types are spelled out here.

#include <cstring>
#include <list>

#include "standins/cuda/state.h"

using namespace standin;
using namespace standin::cuda;

namespace {

constexpr int kUninitialized = 1;
constexpr int kInvalidArgument = 2;
constexpr int kInsufficientSize = 7;

std::list<Counted>& users() { return the<std::list<Counted>>(); }

int call(const char* name, const std::function<void()>& body) {
  return enter(name, kInvalidArgument, [&] {
    require(!users().empty(), "NVML is not initialized", kUninitialized);
    body();
  });
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int nvmlInit_v2() {
  return enter(__func__, kInvalidArgument, [] { users().emplace_back("nvml"); });
}

int nvmlShutdown() {
  return call(__func__, [] { users().pop_back(); });
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  return call(__func__, [&] { *count = installed_devices(); });
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, std::uintptr_t* device) {
  return call(__func__, [&] {
    require(static_cast<int>(index) < installed_devices(), "the index is too large");
    *device = index + 1;
  });
}

int nvmlDeviceGetUUID(std::uintptr_t device, char* uuid, unsigned length) {
  return call(__func__, [&] {
    require(device - 1 < static_cast<unsigned>(installed_devices()), "the device does not exist");
    const std::string text = uuid_of(static_cast<int>(device - 1));
    refuse_unless(text.size() < length, kInsufficientSize);
    std::memcpy(uuid, text.c_str(), text.size() + 1);
  });
}
}
#pragma GCC visibility pop
