#include "tools/sites/call_site.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "base/lifecycle.h"
#include "base/text.h"
#include "base/unicode.h"
#include "devhal/detail/frontend.h"
#include "stream/wait.h"
#include "tools/sites/native_code.h"

namespace devhal::detail {
namespace {

/// Programs that generate code could otherwise add sites for ever.
constexpr std::size_t kMostSites = std::size_t{1} << 18;

/// What is known of the native code at a return address.
struct NativeSite {
  Site site = 0;
  std::optional<std::uint32_t> words = {};  ///< As in `NativeFrame`, once it has been unwound.
};

struct Sites {
  std::mutex mutex;
  /// By site. The second is `kLibrarySite`.
  std::vector<CallSource> sources{{{{"an unknown place", 0, ""}}},
                                  {{{"a library's own code", 0, ""}}}};
  std::map<std::tuple<std::string, int, std::string>, Site> by_text;
  std::unordered_map<std::uintptr_t, NativeSite> by_address;
  std::map<Site, std::uintptr_t> unresolved;
};

Sites& sites() {
  static auto* const state = new Sites;
  return *state;
}

HeldAcrossFork call_site_across_fork(sites().mutex);

/// Null once there are too many. The sites are locked.
NativeSite* add_native_site(Sites& state, std::uintptr_t address) {
  if (const auto known = state.by_address.find(address); known != state.by_address.end()) {
    return &known->second;
  }
  if (state.sources.size() >= kMostSites) return nullptr;
  const auto site = static_cast<Site>(state.sources.size());
  state.sources.emplace_back();
  state.unresolved[site] = address;
  return &(state.by_address[address] = {site});
}

[[gnu::noinline]] NativeSite look_up(std::uintptr_t address) {
  Sites& state = sites();
  const std::lock_guard lock(state.mutex);
  const NativeSite* site = add_native_site(state, address);
  return site != nullptr ? *site : NativeSite();
}

/// The same with its `words`, which the stack is unwound for if they are not known yet. Gives site
/// 0 if `address` is not among the return addresses from `innermost` outwards.
[[gnu::noinline]] NativeSite look_up_frame(std::uintptr_t address,
                                           const std::uintptr_t* innermost) {
  Sites& state = sites();
  std::unique_lock lock(state.mutex);
  auto known = state.by_address.find(address);
  if (known != state.by_address.end() && known->second.words) return known->second;
  lock.unlock();
  std::vector<NativeFrame> frames = unwind_from(innermost, CallStack().size());
  if (frames.empty()) frames.push_back({*innermost, 0});
  lock.lock();
  for (const NativeFrame& frame : frames) {
    if (NativeSite* site = add_native_site(state, frame.address)) site->words = frame.words;
  }
  known = state.by_address.find(address);
  return known != state.by_address.end() && known->second.words ? known->second : NativeSite{0, 0};
}

/// Unwinding takes microseconds, but a function's frame is nearly always of one size. So each next
/// return address is read from where it was the first time. After `alloca` some other word may be
/// there, and then the stack ends early.
[[gnu::no_sanitize_address]] CallStack native_stack(std::size_t depth) {
  struct Recent {
    std::uintptr_t address = 0;
    NativeSite known;
  };
  static constinit thread_local std::array<Recent, 128> own_recent{};
  Recent* recent = own_recent.data();
  asm("" : "+r"(recent));  // Otherwise each use looks the thread's variable up again.

  CallStack stack{};
  const std::uintptr_t* const innermost = native_return_slot();
  if (innermost == nullptr) return stack;
  const std::size_t room = depth > 1 ? words_from(innermost) : 0;
  std::size_t offset = 0;
  for (Site& site : stack) {
    const std::uintptr_t address = innermost[offset];
    Recent& entry = recent[(address ^ address >> 7) % own_recent.size()];
    if (entry.address != address || (room != 0 && !entry.known.words)) [[unlikely]] {
      entry = {address, room != 0 ? look_up_frame(address, innermost) : look_up(address)};
    }
    site = entry.known.site;
    const std::size_t words = entry.known.words.value_or(0);
    offset += words;
    if (words == 0 || offset >= room) break;
  }
  return stack;
}

CallStack stack_of(std::size_t depth) noexcept {
  try {
    if (const Frontend* front = frontend()) {
      if (const CallStack stack = front->call_stack(depth); stack[0] != 0) return stack;
      if (caller_while_unlocked.stack[0] != 0) return caller_while_unlocked.stack;
    }
    return native_stack(depth);
  } catch (const std::exception&) {
    return {};
  }
}

CallSource source_of(Site site) {
  Sites& state = sites();
  std::unique_lock lock(state.mutex);
  if (state.unresolved.contains(site)) {  // All at once, since each look starts a process.
    const std::map<Site, std::uintptr_t> wanted = state.unresolved;
    lock.unlock();
    std::vector<std::uintptr_t> addresses;
    addresses.reserve(wanted.size());
    for (const auto& [each, address] : wanted) addresses.push_back(address);
    const std::vector<CallSource> found = locate_calls(addresses);
    lock.lock();
    auto source = found.begin();
    for (const auto& [each, address] : wanted) {
      state.sources[each] = *source++;
      state.unresolved.erase(each);
    }
  }
  return state.sources[site < state.sources.size() ? site : 0];
}

std::string describe(const SiteInfo& info) {
  return printable(concat(info.file, info.line != 0 ? concat(":", info.line) : "",
                          info.function.empty() ? "" : concat(" in ", info.function)));
}

}  // namespace

Site add_site(const std::string& file, int line, const std::string& function) {
  Sites& state = sites();
  const std::lock_guard lock(state.mutex);
  auto key = std::tuple(file, line, function);
  if (const auto known = state.by_text.find(key); known != state.by_text.end()) {
    return known->second;
  }
  if (state.sources.size() >= kMostSites) return 0;
  state.sources.push_back({{{file, line, function}}});
  return state.by_text[std::move(key)] = static_cast<Site>(state.sources.size() - 1);
}

Site current_site() noexcept { return stack_of(1)[0]; }
CallStack current_stack() noexcept { return stack_of(CallStack().size()); }

SiteInfo site_info(Site site) { return source_of(site).lines.front(); }
std::string describe_site(Site site) { return describe(site_info(site)); }

std::vector<std::string> describe_stack(const CallStack& stack) {
  std::vector<std::string> lines;
  for (const Site site : stack) {
    const CallSource source = source_of(site);
    if (site == 0 || source.in_library) continue;
    for (const SiteInfo& info : source.lines) {
      if (info.function != "_start") lines.push_back(describe(info));
    }
  }
  if (lines.empty()) lines.push_back(describe_site(stack[0]));
  lines.resize(std::min(lines.size(), stack.size()));
  return lines;
}

}  // namespace devhal::detail
