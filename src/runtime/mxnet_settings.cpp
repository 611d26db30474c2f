#include "runtime/mxnet_settings.h"

#include <bit>
#include <cstdlib>
#include <string>

#include "base/parse.h"
#include "base/text.h"
#include "devhal/error.h"

namespace devhal::detail {
namespace {

constexpr std::size_t kLargestUnit = std::size_t{1} << 40;

class Variable {
 public:
  explicit Variable(std::string name) : name_(std::move(name)) {
    if (const char* text = std::getenv(name_.c_str())) text_ = trimmed(text);
  }

  const std::string& text() const { return text_; }

  [[noreturn]] void reject(std::string_view expected) const {
    throw ValueError(concat("the environment variable ", name_, " is wrong: ", quoted(text_),
                            " is not ", expected));
  }

  template <class Number>
  void read(Number& value, Number least, Number most) const {
    if (text_.empty()) return;
    const auto count = parse_count(text_, least, most);
    if (!count) reject(concat("a number from ", least, " to ", most));
    value = static_cast<Number>(*count);
  }

  bool is_on() const {
    const std::optional<bool> on = text_.empty() ? false : parse_boolean(text_);
    if (!on) reject("a boolean: use 1 or 0, true or false");
    return *on;
  }

 private:
  std::string name_;
  std::string text_;
};

const char* prefix_of(DeviceType type) {
  switch (type) {
    case DeviceType::cpu: return "MXNET_CPU_";
    case DeviceType::gpu: return "MXNET_GPU_";
    case DeviceType::cpu_pinned: return "MXNET_CPU_PINNED_";
    default: return nullptr;
  }
}

PoolKind read_kind(const Variable& type) {
  const bool unpooled = Variable("MXNET_USE_NAIVE_STORAGE_MANAGER").is_on();
  if (unpooled || type.text() == "Unpooled") return PoolKind::none;
  if (type.text() == "Naive") return PoolKind::naive;
  if (type.text() == "Round") return PoolKind::round;
  if (!type.text().empty()) type.reject("one of 'Naive', 'Round', 'Unpooled'");
  return PoolKind::remap;
}

}  // namespace

PoolSettings mxnet_pool_settings(DeviceType type) {
  const char* const prefix = prefix_of(type);
  if (prefix == nullptr) return {};
  const auto variable = [&](const char* name) { return Variable(concat(prefix, name)); };
  PoolSettings settings{.kind = read_kind(variable("MEM_POOL_TYPE"))};
  MxnetRules& rules = settings.mxnet;

  Variable page = variable("MEM_POOL_PAGE_SIZE");
  if (page.text().empty()) page = variable("POOL_PAGE_SIZE");  // As MXNet 2.0 spells it.
  page.read<std::size_t>(rules.page_size, 32, kLargestUnit);
  variable("MEM_LARGE_ALLOC_ROUND_SIZE").read<std::size_t>(rules.large_size, 1, kLargestUnit);
  variable("MEM_POOL_ROUND_LINEAR_CUTOFF").read(rules.linear_cutoff, 20, 34);
  variable("MEM_POOL_RESERVE").read(rules.reserve_percent, 0, 100);
  const std::size_t cutoff = std::size_t{1} << static_cast<unsigned>(rules.linear_cutoff);
  if (settings.kind == PoolKind::round &&
      (!std::has_single_bit(rules.page_size) || rules.page_size > cutoff)) {
    page.reject(concat("a power of two up to ", cutoff, ", as the Round pool needs"));
  }
  return settings;
}

}  // namespace devhal::detail
