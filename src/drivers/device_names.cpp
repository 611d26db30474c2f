#include <algorithm>
#include <charconv>
#include <vector>

#include "base/text.h"
#include "devhal/device.h"
#include "devhal/error.h"
#include "drivers/table.h"

namespace devhal {

using namespace detail;

namespace {

/// The first kind whose `field` has a value, or null.
template <class Value, class Field>
const DeviceKind* find_kind(const Value& value, Field field) {
  const auto kinds = device_kinds();
  const auto kind = std::ranges::find(kinds, value, field);
  return kind != kinds.end() ? &*kind : nullptr;
}

const DeviceKind& names_of(DeviceType type) {
  const DeviceKind* kind = find_kind(type, &DeviceKind::type);
  if (kind == nullptr) throw ValueError(concat(static_cast<int>(type), " is not a device type"));
  return *kind;
}

std::string list_kinds(bool targets) {
  std::vector<std::string> words;
  for (const DeviceKind& kind : device_kinds()) {
    if (!targets) words.emplace_back(kind.name);
    if (targets && kind.driver != nullptr) words.push_back(quoted(kind.target));
  }
  return list_choices(words);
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
  const auto* names = find_kind(name, &DeviceKind::name);

  int id = 0;
  bool valid = names != nullptr;
  if (split != std::string::npos) {
    const char* const last = lower.data() + lower.size();
    const auto [end, error] = std::from_chars(lower.data() + split + 1, last, id);
    const std::string_view rest(end, last);
    valid = valid && error == std::errc() && rest == (lower[split] == '(' ? ")" : "");
  }
  if (!valid) {
    throw ValueError(concat(quoted(text), " is not a device: use ", list_kinds(false),
                            ", with an optional id as in 'gpu:1'"));
  }
  return {names->type, id};
}

Device Device::from_target(std::string_view target, int id) {
  const auto* names = find_kind(target, &DeviceKind::target);
  if (names == nullptr) {
    throw ValueError(concat(quoted(target), " is not a device target: use ", list_kinds(true)));
  }
  return {names->type, id};
}

const char* Device::type_name() const { return names_of(type_).name; }
const char* Device::target() const { return names_of(type_).target; }
std::string Device::str() const { return concat(type_name(), ":", id_); }

}  // namespace devhal
