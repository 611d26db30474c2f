#include <array>
#include <charconv>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "base/text.h"
#include "devhal/error.h"
#include "devhal/memory.h"
#include "devhal/mxnet/base.h"

namespace mxnet {
namespace {

using devhal::detail::concat;

constexpr std::array<std::pair<Context::DeviceType, std::string_view>, 4> kNames{
    {{Context::kCPU, "cpu"},
     {Context::kGPU, "gpu"},
     {Context::kCPUPinned, "cpu_pinned"},
     {Context::kCPUShared, "cpu_shared"}}};

}  // namespace

const bool cpu::kDevCPU;
const int cpu::kDevMask;
const bool gpu::kDevCPU;
const int gpu::kDevMask;
const int32_t Context::kMaxDevType;
const int32_t Context::kMaxDevID;

Context Context::Create(DeviceType dev_type, int32_t dev_id) {
  Context ctx;
  ctx.dev_type = dev_type;
  if (dev_id >= 0) {
    ctx.dev_id = dev_id;
  } else if (dev_type == kGPU || dev_type == kCPUPinned) {
    const devhal::Device current = devhal::current_device();
    if (current.type() == devhal::DeviceType::gpu) ctx.dev_id = current.id();
  }
  return ctx;
}

Context Context::FromString(const std::string& str) {
  for (const auto& [type, name] : kNames) {
    if (!str.starts_with(concat(name, "(")) || !str.ends_with(')')) continue;
    const std::string_view digits = devhal::detail::trimmed(
        std::string_view(str).substr(name.size() + 1, str.size() - name.size() - 2));
    int32_t id = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), id);
    if (error == std::errc() && end == digits.end()) return Create(type, id);
  }
  throw devhal::ValueError(concat("Invalid context string ", devhal::detail::quoted(str),
                                  ": use cpu(0), gpu(0), cpu_pinned(0) or cpu_shared(0)"));
}

bool Context::GPUDriverPresent() { return devhal::is_available(devhal::DeviceType::gpu); }

int32_t Context::GetGPUCount() {
  return GPUDriverPresent() ? devhal::device_count(devhal::DeviceType::gpu) : 0;
}

int32_t Context::GetGPUStreamsPerWorker() {
  static const char* const text = std::getenv("MXNET_GPU_WORKER_NSTREAMS");
  static const int32_t streams = text != nullptr && std::strtol(text, nullptr, 10) >= 2 ? 2 : 1;
  return streams;
}

void Context::GetGPUMemoryInformation(int dev, uint64_t* free, uint64_t* total) {
  if (free == nullptr || total == nullptr) {
    throw devhal::ValueError("GetGPUMemoryInformation: free and total must not be null");
  }
  const devhal::MemoryInfo info = devhal::memory_info({devhal::DeviceType::gpu, dev});
  *free = info.free;
  *total = info.total;
}

std::ostream& operator<<(std::ostream& out, const Context& ctx) {
  std::string_view own_name = "unknown";
  for (const auto& [type, name] : kNames) {
    if (type == ctx.dev_type) own_name = name;
  }
  return out << own_name << '(' << ctx.dev_id << ')';
}

}  // namespace mxnet
