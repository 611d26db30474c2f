#include "standins/cuda/user_code.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "standins/common/ledger.h"

namespace standin::cuda {
namespace {

namespace fs = std::filesystem;

/// A new folder that is removed with its files.
class Scratch {
 public:
  Scratch() { require(mkdtemp(path_.data()) != nullptr, "the host has no temporary folder"); }
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::string operator/(const char* name) const { return path_ + "/" + name; }

 private:
  std::string path_ = fs::temp_directory_path() / "standin-XXXXXX";
};

std::string read(const std::string& file) {
  return (std::ostringstream() << std::ifstream(file).rdbuf()).str();
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (std::size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

/// Runs a program with only one variable, so that no stand-in or sanitizer is loaded into it.
/// Returns nothing if it succeeds, and otherwise a log that is not empty.
std::string complaint_of(std::vector<std::string> command, const std::string& variable,
                         const std::string& log) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC, 0600);
  std::vector<std::string> environment = {variable};
  pid_t child = 0;
  const int error = posix_spawn(&child, command[0].c_str(), &actions, nullptr,
                                pointers_to(command).data(), pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return "the stand-in cannot start " + command[0];
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status == 0 ? "" : read(log) + "(The stand-in ran " + command[0] + ".)";
}

}  // namespace

std::string user_symbol(std::string_view source) {
  const std::size_t begin = source.find("devhal_kernel_", source.rfind("extern \"C\" __global__"));
  if (begin == source.npos) return "";
  return std::string(source.substr(begin, source.find('(', begin) - begin));
}

UserCode compile_user_code(const std::string& source, const std::vector<std::string>& options) {
  const Scratch folder;
  const std::string file = folder / "kernel.cpp", library = folder / "kernel.so";
  std::ofstream(file) << source;
  std::vector<std::string> check = {STANDIN_REAL_NVRTC, file};
  check.insert(check.end(), options.begin(), options.end());
  std::string log = complaint_of(check, "LD_LIBRARY_PATH=" STANDIN_TOOLKIT, folder / "log");
  if (!log.empty()) return {"", log};

  std::ofstream(file, std::ios::app)
      << "STANDIN_EXPORT(devhal_kernel::" << user_symbol(source) << ")\n";
  const fs::path compiler = STANDIN_COMPILER;
  log = complaint_of({compiler,
                      "-std=c++17",
                      "-O1",
                      "-w",
                      "-pipe",
                      "-fPIC",
                      "-fno-exceptions",
                      "-fno-strict-aliasing",
                      "-fvisibility=hidden",
                      "-nostdinc",
                      "-include",
                      STANDIN_CUDA_ON_HOST,
                      file,
                      "-shared",
                      "-s",
                      "-o",
                      library,
                      "-nostdlib",
                      "-lm",
                      "-lc"},
                     "PATH=" + compiler.parent_path().string() + ":/usr/bin:/bin", folder / "log");
  if (!log.empty()) return {"", log};

  std::string digits;
  for (const unsigned char byte : read(library)) {
    for (const int digit : {byte / 16, byte % 16}) digits += "0123456789abcdef"[digit];
  }
  return {digits, ""};
}

const UserKernel* load_user_code(std::string_view library) {
  std::string bytes;
  for (std::size_t i = 0; i + 2 <= library.size(); i += 2) {
    unsigned char byte = 0;
    std::from_chars(&library[i], &library[i] + 2, byte, 16);
    bytes += static_cast<char>(byte);
  }
  const Scratch folder;
  const std::string file = folder / "kernel.so";
  std::ofstream(file) << bytes;
  void* loaded = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  return loaded ? static_cast<const UserKernel*>(dlsym(loaded, "standin_kernel")) : nullptr;
}

}  // namespace standin::cuda
