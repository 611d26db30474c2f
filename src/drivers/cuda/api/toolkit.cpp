#include "drivers/cuda/api/toolkit.h"

#include <glob.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "devhal/error.h"
#include "drivers/common/signals.h"

namespace devhal::detail::cuda {
namespace {

constexpr int kOldestMajor = 12;
constexpr int kNewestMajor = 13;

class Search {
 public:
  Search(const ToolkitLibrary& wanted, int driver_version)
      : wanted_(wanted), newest_(std::min(driver_version / 1000, kNewestMajor)) {}

  std::string file(int major) const { return concat(wanted_.stem, ".so.", major); }

  /// The first library that `attempt` gives, from the newest major version down.
  template <class Attempt>
  std::optional<Library> any_version(Attempt attempt) const {
    for (int major = newest_; major >= kOldestMajor; --major) {
      if (std::optional<Library> library = attempt(major)) return library;
    }
    return {};
  }

  std::optional<Library> in(const std::vector<std::string>& folders) {
    for (const std::string& folder : folders) {
      if (auto library = any_version([&](int major) { return open(folder, major); }))
        return library;
    }
    return {};
  }

  /// The one that `find` gives for its bare name, with the companion that lies beside it.
  template <class Find>
  std::optional<Library> by_name(Find find) const {
    return any_version([&](int major) {
      const std::optional<Library> library = find(file(major));
      if (library) open_companion(library->path().substr(0, library->path().rfind('/')), major);
      return library;
    });
  }

  [[noreturn]] void give_up(const std::string& where) const {
    const std::string files = newest_ > kOldestMajor ? file(newest_) + " or " : "";
    throw DeviceError(concat(wanted_.title, " (", files, file(kOldestMajor), ") was not found",
                             where, why_.empty() ? "" : " (" + why_ + ")",
                             "; run `pip install 'devhal[cuda]'`, or set DEVHAL_CUDA_PATH to the "
                             "folder that holds it"));
  }

 private:
  std::optional<Library> open(const std::string& folder, int major) {
    const std::string path = concat(folder, "/", file(major));
    if (folder.empty() || access(path.c_str(), F_OK) != 0) return {};
    open_companion(folder, major);
    return Library::open(path, &why_);
  }

  /// Some releases look for their companion only where the system's loader does.
  void open_companion(const std::string& folder, int major) const {
    glob_t matches{};
    const std::string pattern = concat(folder, "/", wanted_.companion, ".so.", major, "*");
    if (glob(pattern.c_str(), 0, nullptr, &matches) == 0) Library::open(matches.gl_pathv[0]);
    globfree(&matches);
  }

  const ToolkitLibrary& wanted_;
  int newest_;
  std::string why_;
};

std::vector<std::string> wheel_folders(const ToolkitLibrary& wanted) {
  std::vector<std::string> folders;
  for (const std::string& packages : package_folders()) {
    folders.push_back(concat(packages, "/nvidia/cu", kNewestMajor, "/lib"));
    folders.push_back(concat(packages, "/nvidia/", wanted.wheel, "/lib"));
  }
  return folders;
}

std::vector<std::string> toolkit_folders() {
  std::vector<std::string> folders;
  for (const std::string& root : {environment("CONDA_PREFIX"), environment("CUDA_HOME"),
                                  environment("CUDA_PATH"), std::string("/usr/local/cuda")}) {
    if (!root.empty()) folders.insert(folders.end(), {root + "/lib64", root + "/lib"});
  }
  return folders;
}

}  // namespace

Library open_toolkit_library(const ToolkitLibrary& wanted, int driver_version) {
  const SignalGuard signals;
  Search search(wanted, driver_version);
  if (const std::string chosen = environment("DEVHAL_CUDA_PATH"); !chosen.empty()) {
    if (std::optional<Library> library = search.in(split(chosen, ':'))) return *library;
    search.give_up(concat(" in DEVHAL_CUDA_PATH=", chosen));
  }
  // One that PyTorch or CuPy has loaded comes first: a second copy would clash with its companion.
  auto library = search.by_name(Library::loaded);
  if (!library) library = search.in(wheel_folders(wanted));
  if (!library) library = search.by_name([](const auto& name) { return Library::open(name); });
  if (!library) library = search.in(toolkit_folders());
  if (!library) search.give_up("");
  return *library;
}

}  // namespace devhal::detail::cuda
