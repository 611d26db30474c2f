#include "base/names.h"

#include <mutex>
#include <set>
#include <string>

#include "base/lifecycle.h"
#include "base/unicode.h"

namespace devhal::detail {
namespace {

constexpr std::size_t kMostNames = 1 << 16, kLongestName = 200;

constinit std::mutex names_mutex;
HeldAcrossFork names_across_fork(names_mutex);
constinit std::set<std::string>* names = nullptr;

}  // namespace

const char* lasting_name(std::string_view name, const char* fallback) {
  if (name.empty()) return fallback;
  std::string shown = printable(name.substr(0, kLongestName));
  const std::lock_guard lock(names_mutex);
  if (names == nullptr) names = new std::set<std::string>;
  if (names->size() >= kMostNames && !names->contains(shown)) return fallback;
  return names->insert(std::move(shown)).first->c_str();
}

}  // namespace devhal::detail
