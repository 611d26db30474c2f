#include "drivers/common/library.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <string_view>

#include "base/text.h"
#include "devhal/detail/site_folders.h"
#include "devhal/error.h"

namespace devhal::detail {
namespace {

/// A list is never freed, so that a stream's thread or a forked child can read it without a lock.
constinit std::atomic<const std::vector<std::string>*> site_folders{nullptr};

}  // namespace

std::optional<Library> Library::open(const std::string& file, std::string* why) {
  if (void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) return Library(handle);
  const char* error = dlerror();
  if (why != nullptr) *why = error != nullptr ? error : file;
  return {};
}

std::optional<Library> Library::loaded(const std::string& name) {
  if (void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_NOLOAD)) return Library(handle);
  return {};
}

std::string Library::path() const {
  const link_map* map = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

void* Library::find(const char* symbol) const { return dlsym(handle_, symbol); }

void* Library::require(const char* symbol) const {
  if (void* address = find(symbol)) return address;
  throw DeviceError(concat(path(), " has no function ", symbol, "; install a newer version"));
}

bool points_at_memory(std::uintptr_t handle) {
  const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  return handle % alignof(void*) == 0 &&
         msync(reinterpret_cast<void*>(handle / page * page), page, MS_ASYNC) == 0;
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts(1);
  for (const char c : text) {
    if (c == separator) {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  return parts;
}

void set_site_folders(std::vector<std::string> folders) {
  site_folders = new std::vector<std::string>(std::move(folders));
}

std::vector<std::string> package_folders() {
  std::vector<std::string> folders;
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&package_folders), &self) != 0) {
    std::string_view path = self.dli_fname;
    for (int level = 0; level < 3 && path.find('/') != path.npos; ++level) {
      path = path.substr(0, path.rfind('/'));
      if (level > 0) folders.emplace_back(path);  // PACKAGES/devhal/lib/libdevhal.so
    }
  }
  if (const std::vector<std::string>* named = site_folders) {
    folders.insert(folders.end(), named->begin(), named->end());
  }
  const auto add_site = [](dl_phdr_info* object, std::size_t, void* result) {
    auto& found = *static_cast<std::vector<std::string>*>(result);
    const std::string_view path = object->dlpi_name;
    for (const std::string_view site : {"/site-packages/", "/dist-packages/"}) {
      const std::size_t at = path.rfind(site);
      if (at == path.npos) continue;
      const std::string_view folder = path.substr(0, at + site.size() - 1);
      if (std::find(found.begin(), found.end(), folder) == found.end()) found.emplace_back(folder);
    }
    return 0;
  };
  dl_iterate_phdr(add_site, &folders);
  return folders;
}

}  // namespace devhal::detail
