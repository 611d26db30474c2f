#include "drivers/cpu/compiler.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <system_error>
#include <vector>

#include "base/files.h"
#include "base/text.h"
#include "base/unicode.h"
#include "devhal/error.h"
#include "drivers/common/disk_cache.h"
#include "drivers/common/kernel_text.h"
#include "drivers/common/library.h"

namespace devhal::detail::cpu {
namespace {

using Words = std::vector<std::string>;

/// None of them changes a value: NaN, infinity and the order of sums keep their meaning.
constexpr std::array kOptions = {"-std=gnu++17",
                                 "-O3",
                                 "-fno-fast-math",
                                 "-fno-math-errno",
                                 "-fno-trapping-math",
                                 "-ffp-contract=fast",
#if defined(__x86_64__)
                                 "-march=native",
                                 "-mprefer-vector-width=512",
#elif defined(__aarch64__)
                                 "-mcpu=native",
#endif
                                 "-fno-strict-aliasing",
                                 "-fvisibility=hidden",
                                 "-w",
                                 "-pipe",
                                 "-fPIC",
                                 "-shared",
                                 "-Wl,-z,defs"};

/// The file that a shell would run for this name, or "".
std::string find_program(const std::string& name) {
  const auto runs = [](const std::string& path) {
    std::error_code missing;
    return std::filesystem::is_regular_file(path, missing) && access(path.c_str(), X_OK) == 0;
  };
  if (name.find('/') != name.npos) return runs(name) ? name : "";
  const std::string folders = environment("PATH");
  for (const std::string& folder : split(folders.empty() ? "/usr/bin:/bin" : folders, ':')) {
    if (std::string path = concat(folder, "/", name); !folder.empty() && runs(path)) return path;
  }
  return "";
}

/// CXX is a program's name or, as for make, words between spaces. No shell reads it.
Words compiler_command(const KernelSource& source) {
  const std::string named(trimmed(environment("CXX")));
  Words words = {named.empty() ? "c++" : named};
  if (find_program(words[0]).empty()) {
    words = split(words[0], ' ');
    std::erase(words, "");
  }
  words[0] = find_program(words[0]);
  if (!words[0].empty()) return words;
  throw DeviceError(
      concat(source.name, ": a kernel on the CPU needs a C++ compiler, and ",
             named.empty() ? "there is no c++ on the PATH" : "CXX names none: " + quoted(named),
             "; install g++ or clang (`apt install g++`, `conda install cxx-compiler`), or set CXX "
             "to one"));
}

/// Tells compilers apart without running one.
std::string identity_of(const Words& command) {
  std::string identity;
  for (const std::string& word : command) {
    identity += word + "\n";
    if (struct stat status{}; stat(find_program(word).c_str(), &status) == 0) {
      identity += concat(status.st_size, " ", status.st_mtime, "\n");
    }
  }
  return identity;
}

/// What "native" means here. Machines may share a home folder.
std::string processor() {
  std::ifstream file("/proc/cpuinfo");
  std::string text;
  for (std::string line; std::getline(file, line) && !line.empty();) {
    for (const char* key : {"vendor_id", "cpu family", "model", "flags", "Features", "CPU "}) {
      if (line.starts_with(key)) text += line + "\n";
    }
  }
  return text;
}

/// Returns the status as `waitpid` gives it, or 0 if the program ignores its children's.
int run(Words command, const std::string& log) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  // The compiler waits for children of its own, and must end at an interrupt.
  sigset_t none, all;
  sigemptyset(&none);
  sigfillset(&all);
  posix_spawnattr_t signals;
  posix_spawnattr_init(&signals);
  posix_spawnattr_setsigmask(&signals, &none);
  posix_spawnattr_setsigdefault(&signals, &all);
  posix_spawnattr_setflags(&signals, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &files, &signals, arguments.data(), environ);
  posix_spawnattr_destroy(&signals);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) throw std::system_error(error, std::generic_category(), command[0]);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

struct WorkFolder {
  ~WorkFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path path;
};

void compile(const KernelSource& source, Words command, const std::string& text,
             const std::filesystem::path& library) {
  const std::string compiler = command[0];
  const std::string input = library.parent_path() / "kernel.cpp";
  const std::string log = library.parent_path() / "log";
  write_file(input, {text});
  command.insert(command.end(), {input, "-o", library});
  const int status = run(std::move(command), log);
  if (status == 0 && std::filesystem::exists(library)) return;
  const std::string messages = read_file(log);
  if (!WIFSIGNALED(status) && !messages.empty()) refuse_source(source, compiler, messages);
  throw DeviceError(concat(source.name, ": the compiler ", quoted(compiler),
                           WIFSIGNALED(status) ? concat(" was ended by signal ", WTERMSIG(status))
                                               : " gave no code and no reason; check CXX"));
}

}  // namespace

void* compile_and_load(const KernelSource& source, const std::string& text, const char* symbol) {
  const DiskCache cache("DEVHAL_CPU_CACHE", "cpu");
  Words command = compiler_command(source);
  command.insert(command.end(), kOptions.begin(), kOptions.end());
  const std::string inputs = identity_of(command) + processor() + text;
  try {
    // A copy is loaded, since a file that is damaged while it is mapped would end the process. The
    // loader knows libraries by their paths, and no two of these are the same.
    const WorkFolder folder{std::filesystem::absolute(cache.make_work_folder())};
    const std::string path = folder.path / concat("kernel-", fingerprint(inputs), ".so");
    if (const std::optional<std::string> kept = cache.read_for(inputs)) {
      write_file(path, {*kept});
    } else {
      compile(source, std::move(command), text, path);
      cache.write_for(inputs, read_file(path));
    }
    std::string why;
    const std::optional<Library> library = Library::open(path, &why);
    if (void* address = library ? library->find(symbol) : nullptr) return address;
    throw DeviceError(concat(source.name,
                             ": the compiled kernel cannot be loaded: ", printable(why),
                             "; set DEVHAL_CPU_CACHE to a folder from which programs may run"));
  } catch (const std::system_error& error) {
    throw DeviceError(
        concat(source.name, ": cannot compile the kernel: ", printable(error.what())));
  }
}

}  // namespace devhal::detail::cpu
