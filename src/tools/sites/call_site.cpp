#include "tools/sites/call_site.h"

#include <array>
#include <map>
#include <mutex>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "base/lifecycle.h"
#include "base/text.h"
#include "devhal/detail/frontend.h"
#include "stream/wait.h"
#include "tools/sites/native_code.h"

namespace devhal::detail {
namespace {

/// Programs that generate code could otherwise add sites for ever.
constexpr std::size_t kMostSites = std::size_t{1} << 18;

struct Sites {
  std::mutex mutex;
  std::vector<SiteInfo> infos{SiteInfo{"an unknown place", 0, ""}};
  std::map<std::tuple<std::string, int, std::string>, Site> by_text;
  std::unordered_map<std::uintptr_t, Site> by_address;
  std::map<Site, std::uintptr_t> unresolved;
};

Sites& sites() {
  static auto* const state = new Sites;
  return *state;
}

HeldAcrossFork held_across_fork(sites().mutex);

[[gnu::noinline]] Site add_native_site(std::uintptr_t address) {
  Sites& state = sites();
  const std::lock_guard lock(state.mutex);
  if (const auto known = state.by_address.find(address); known != state.by_address.end()) {
    return known->second;
  }
  if (address == 0 || state.infos.size() >= kMostSites) return 0;
  const auto site = static_cast<Site>(state.infos.size());
  state.infos.emplace_back();
  state.unresolved[site] = address;
  return state.by_address[address] = site;
}

Site native_site() {
  struct Recent {
    std::uintptr_t address;
    Site site;
  };
  static constinit thread_local std::array<Recent, 31> recent{};
  const std::uintptr_t address = native_caller();
  Recent& slot = recent[address % recent.size()];
  if (slot.address != address) slot = {address, add_native_site(address)};
  return slot.site;
}

}  // namespace

Site add_site(const std::string& file, int line, const std::string& function) {
  Sites& state = sites();
  const std::lock_guard lock(state.mutex);
  auto key = std::tuple(file, line, function);
  if (const auto known = state.by_text.find(key); known != state.by_text.end()) {
    return known->second;
  }
  if (state.infos.size() >= kMostSites) return 0;
  state.infos.push_back({file, line, function});
  return state.by_text[std::move(key)] = static_cast<Site>(state.infos.size() - 1);
}

Site current_site() noexcept {
  try {
    const Frontend* front = frontend();
    const Site site = front != nullptr ? front->call_site() : 0;
    return site != 0 ? site : site_while_unlocked != 0 ? site_while_unlocked : native_site();
  } catch (const std::exception&) {
    return 0;
  }
}

SiteInfo site_info(Site site) {
  Sites& state = sites();
  std::unique_lock lock(state.mutex);
  if (state.unresolved.contains(site)) {  // All at once, since each look starts a process.
    const std::map<Site, std::uintptr_t> wanted = state.unresolved;
    lock.unlock();
    std::vector<std::uintptr_t> addresses;
    addresses.reserve(wanted.size());
    for (const auto& [each, address] : wanted) addresses.push_back(address);
    const std::vector<SiteInfo> found = locate_calls(addresses);
    lock.lock();
    auto info = found.begin();
    for (const auto& [each, address] : wanted) {
      state.infos[each] = *info++;
      state.unresolved.erase(each);
    }
  }
  return state.infos[site < state.infos.size() ? site : 0];
}

std::string describe_site(Site site) {
  const SiteInfo info = site_info(site);
  return concat(info.file, info.line != 0 ? concat(":", info.line) : "",
                info.function.empty() ? "" : concat(" in ", info.function));
}

}  // namespace devhal::detail
