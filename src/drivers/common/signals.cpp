#include "drivers/common/signals.h"

#include <link.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "base/lifecycle.h"
#include "drivers/common/calls.h"

namespace devhal::detail {
namespace {

struct LoadedLibrary {
  bool holds(const void* code) const {
    const auto address = reinterpret_cast<std::uintptr_t>(code);
    return begin <= address && address < end;
  }

  std::string path;  ///< Empty for the program itself.
  std::uintptr_t begin = UINTPTR_MAX;
  std::uintptr_t end = 0;
};

/// Unlike `dladdr`, this does not wait for another thread's `dlopen` to run its constructors.
std::vector<LoadedLibrary> loaded_libraries() {
  std::vector<LoadedLibrary> libraries;
  const auto add = [](dl_phdr_info* object, std::size_t, void* list) {
    ignoring_errors([&] {  // An exception would leave the loader locked.
      LoadedLibrary library{object->dlpi_name};
      for (int i = 0; i < object->dlpi_phnum; ++i) {
        const auto& segment = object->dlpi_phdr[i];
        if (segment.p_type != PT_LOAD) continue;
        const std::uintptr_t start = object->dlpi_addr + segment.p_vaddr;
        library.begin = std::min(library.begin, start);
        library.end = std::max<std::uintptr_t>(library.end, start + segment.p_memsz);
      }
      static_cast<std::vector<LoadedLibrary>*>(list)->push_back(std::move(library));
    });
    return 0;
  };
  dl_iterate_phdr(add, &libraries);
  return libraries;
}

/// What all guards share. If each kept its own copy of the handlers, one that began inside another
/// would take a vendor's handler for the program's.
struct Guards {
  /// Sorts new libraries and new handlers into the vendors' and the program's, and takes the
  /// vendors' handlers out. It runs as each guard begins and ends.
  void sweep() {
    libraries = loaded_libraries();
    for (const LoadedLibrary& library : libraries) {
      is_vendors.try_emplace(library.path, std::ranges::any_of(open, [&](const auto& scope) {
                               return library.path.starts_with(scope.folder);
                             }));
    }
    for (int number = 1; number < NSIG; ++number) {
      struct sigaction now{};
      if (sigaction(number, nullptr, &now) != 0) continue;
      struct sigaction& kept = handlers[number];
      const LoadedLibrary* owner = library_of(reinterpret_cast<const void*>(now.sa_handler));
      const bool taken =
          now.sa_handler != kept.sa_handler && owner != nullptr && is_vendors[owner->path];
      const bool granted = kept.sa_handler == SIG_DFL &&
                           std::ranges::count(open, number, &SignalGuard::Scope::needed) != 0;
      // NVRTC puts a handler back with `signal`, which loses its flags and its mask.
      const bool altered =
          !open.empty() && now.sa_handler == kept.sa_handler && now.sa_flags != kept.sa_flags;
      if ((!taken && !altered) || (taken && granted)) {
        kept = now;
        continue;
      }
      struct sigaction replaced{};
      sigaction(number, &kept, &replaced);
      // Another thread has installed a handler since we looked.
      if (replaced.sa_handler != now.sa_handler) sigaction(number, &replaced, nullptr);
    }
  }

  const LoadedLibrary* library_of(const void* code) const {
    const auto found =
        std::ranges::find_if(libraries, [&](const auto& library) { return library.holds(code); });
    return found == libraries.end() ? nullptr : &*found;
  }

  std::list<SignalGuard::Scope> open;
  std::vector<LoadedLibrary> libraries;    ///< As of the latest sweep.
  std::map<std::string, bool> is_vendors;  ///< By path.
  std::array<struct sigaction, NSIG> handlers{};
};

constinit std::mutex mutex;
HeldAcrossFork signals_across_fork(mutex);

Guards& guards() {
  static auto* const state = new Guards;
  return *state;
}

}  // namespace

SignalGuard::SignalGuard(const void* code, int needed) {
  const std::lock_guard lock(mutex);
  Guards& all = guards();
  all.sweep();
  std::string folder;
  if (const LoadedLibrary* vendor = all.library_of(code); vendor && !vendor->path.empty()) {
    all.is_vendors[vendor->path] = true;
    folder = vendor->path.substr(0, vendor->path.rfind('/') + 1);
  }
  scope_ = all.open.insert(all.open.end(), {std::move(folder), needed});
}

SignalGuard::~SignalGuard() {
  const std::lock_guard lock(mutex);
  ignoring_errors([] { guards().sweep(); });
  guards().open.erase(scope_);
}

}  // namespace devhal::detail
