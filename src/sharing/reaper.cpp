// A keeper outlives the process that starts it, so the system gives it to the first process of the
// container, or to a subreaper. Where that is this process, nobody else would collect it.

#include "sharing/reaper.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

#include "base/lifecycle.h"
#include "base/thread.h"

namespace devhal::detail {
namespace {

using namespace std::chrono_literals;

constinit std::atomic<bool> has_thread{false};

bool has_ended_child() {
  siginfo_t child{};
  return waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0 && child.si_pid != 0;
}

/// The program's own children are left for it.
void reap_keepers() {
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const auto pid = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    std::string name;
    if (pid > 0) std::getline(std::ifstream(entry.path() / "comm"), name);
    if (name == "devhal-keeper") waitpid(pid, nullptr, WNOHANG);
  }
}

void reap_forever() {
  for (;;) {
    std::this_thread::sleep_for(1s);
    try {
      if (has_ended_child()) reap_keepers();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it tries again.
    }
  }
}

struct Reaper final : Participant {
  Reaper() noexcept : Participant(LockRank::leaf) { reap_adopted_keepers(); }

  void after_fork(bool in_child) noexcept override {
    if (in_child) {
      has_thread = false;
    } else {
      reap_adopted_keepers();
    }
  }
} reaper;

}  // namespace

void reap_adopted_keepers() noexcept {
  int subreaper = 0;
  prctl(PR_GET_CHILD_SUBREAPER, &subreaper);
  if ((getpid() == 1 || subreaper != 0) && !has_thread.exchange(true)) {
    has_thread = start_background_thread("devhal-reaper", reap_forever);
  }
}

}  // namespace devhal::detail
