#include <algorithm>
#include <array>
#include <charconv>

#include "base/text.h"
#include "devhal/device.h"
#include "devhal/error.h"

namespace devhal {

using namespace detail;

namespace {

struct Names {
  DeviceType type;
  const char* name;
  const char* target;
};

constexpr std::array<Names, 6> kNames = {{
    {DeviceType::cpu, "cpu", "CPU"},
    {DeviceType::gpu, "gpu", "GPU"},
    {DeviceType::cpu_pinned, "cpu_pinned", "CPU"},
    {DeviceType::cpu_shared, "cpu_shared", "CPU"},
    {DeviceType::ascend, "ascend", "Ascend"},
    {DeviceType::opencl, "opencl", "OpenCL"},
}};

const Names& names_of(DeviceType type) {
  const auto* names = std::ranges::find(kNames, type, &Names::type);
  if (names == kNames.end()) {
    throw ValueError(concat(static_cast<int>(type), " is not a device type"));
  }
  return *names;
}

}  // namespace

Device::Device(DeviceType type, int id) : type_(type), id_(id) {
  const char* name = names_of(type).name;
  if (id < 0) throw ValueError(concat(name, ":", id, " does not exist: an id cannot be negative"));
}

Device Device::parse(std::string_view text) {
  const std::string lower = lower_case(trimmed(text));
  const std::size_t split = lower.find_first_of(":(");
  std::string name = lower.substr(0, split);
  if (name == "cuda") name = "gpu";
  const auto* names = std::ranges::find(kNames, name, &Names::name);

  int id = 0;
  bool valid = names != kNames.end();
  if (split != std::string::npos) {
    const char* const last = lower.data() + lower.size();
    const auto [end, error] = std::from_chars(lower.data() + split + 1, last, id);
    const std::string_view rest(end, last);
    valid = valid && error == std::errc() && rest == (lower[split] == '(' ? ")" : "");
  }
  if (!valid) {
    throw ValueError(concat(quoted(text),
                            " is not a device: use cpu, cpu_pinned, cpu_shared, gpu, ",
                            "ascend or opencl, with an optional id as in 'gpu:1'"));
  }
  return {names->type, id};
}

Device Device::from_target(std::string_view target, int id) {
  const auto* names = std::ranges::find(kNames, target, &Names::target);
  if (names == kNames.end()) {
    throw ValueError(concat(quoted(target), " is not a device target: use 'CPU', 'GPU', ",
                            "'Ascend' or 'OpenCL'"));
  }
  return {names->type, id};
}

const char* Device::type_name() const { return names_of(type_).name; }
const char* Device::target() const { return names_of(type_).target; }
std::string Device::str() const { return concat(type_name(), ":", id_); }

}  // namespace devhal
