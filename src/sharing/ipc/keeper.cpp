#include "sharing/ipc/keeper.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <string>

#include "devhal/error.h"
#include "sharing/ipc/layout.h"

namespace devhal::detail::ipc {
namespace {

/// Found as the library loads, since its path may be relative to a directory that is later left.
const std::array<char, PATH_MAX> library_path = [] {
  std::array<char, PATH_MAX> path{};
  Dl_info library{};
  if (dladdr(&library_path, &library) == 0 || realpath(library.dli_fname, path.data()) == nullptr) {
    path[0] = '\0';
  }
  return path;
}();

/// A copy that neither of the keeper's own numbers will overwrite.
Descriptor out_of_the_way(const Descriptor& descriptor) {
  Descriptor copy(fcntl(descriptor.get(), F_DUPFD_CLOEXEC, kKeeperListener + 1));
  if (!copy) throw_system_error("start its keeper");
  return copy;
}

/// Returns an error number, or 0.
int spawn(pid_t& pid, std::string& program, const Descriptor& file, const Descriptor& listener) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, file.get(), kKeeperFile);
  posix_spawn_file_actions_adddup2(&actions, listener.get(), kKeeperListener);
  // In a session of its own, a terminal's signals do not reach it.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  const std::array<char*, 2> arguments = {program.data(), nullptr};
  const int error =
      posix_spawn(&pid, program.c_str(), &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

void start_keeper(const Descriptor& file, const Descriptor& listener) {
  const Descriptor keepers_file = out_of_the_way(file.reopen());
  if (!keepers_file.try_lock(kKeeperByte)) return;
  std::string program = library_path.data();
  program = program.substr(0, program.rfind('/') + 1) + "devhal-keeper";
  pid_t pid = 0;
  if (const int error = spawn(pid, program, keepers_file, out_of_the_way(listener))) {
    errno = error;
    throw_system_error("start " + program + ", which belongs beside the devhal library");
  }
  int status = 0;
  while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  // One that was killed is replaced like any other.
  if (WIFEXITED(status) && WEXITSTATUS(status) != 0) {
    throw DeviceError("shared memory cannot start: " + program + " failed");
  }
}

}  // namespace devhal::detail::ipc
