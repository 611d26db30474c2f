// The program devhal-keeper. See keeper.h.

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <map>
#include <vector>

#include "sharing/ipc/channel.h"
#include "sharing/ipc/keeper.h"
#include "sharing/ipc/ledger.h"

namespace devhal::detail::ipc {
namespace {

/// Lets go of all that it inherited, so that no pipe or directory of its starter stays open, and
/// forks, so that the starter has no child to wait for.
bool detach() {
  std::vector<int> inherited;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    inherited.push_back(std::stoi(entry.path().filename()));
  }
  for (const int number : inherited) {
    if (number != kKeeperFile && number != kKeeperListener) close(number);
  }
  for (int stream = 0; stream < kKeeperFile; ++stream) open("/dev/null", O_RDWR);
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  const pid_t child = chdir("/") == 0 ? fork() : -1;
  if (child > 0) _exit(0);
  return child == 0;
}

class Keeper {
 public:
  void run() {
    for (auto next_sweep = std::chrono::steady_clock::now(); !finished_;) {
      pollfd caller{listener_.get(), POLLIN, 0};
      const bool called = poll(&caller, 1, kSweepPeriod.count()) > 0;
      try {
        if (const auto now = std::chrono::steady_clock::now(); now >= next_sweep) {
          next_sweep = now + kSweepPeriod;
          sweep();
        }
        if (called) answer();
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): callers try again.
      }
    }
  }

 private:
  void answer() {
    const Descriptor call = accept_call(listener_);
    std::optional<Message> request = call ? receive_message(call) : std::nullopt;
    if (!request) return;
    const auto reply = [&](int descriptor) {
      send_message(call, request->verb, request->key, descriptor);
    };
    if (request->key == kLedgerKey) return reply(ledger_.file().reopen().get());
    if (request->verb == Verb::deposit) deposits_[request->key] = std::move(request->descriptor);
    if (request->verb == Verb::withdraw) deposits_.erase(request->key);
    const auto found = deposits_.find(request->key);
    reply(request->verb == Verb::fetch && found != deposits_.end() ? found->second.get() : -1);
  }

  void sweep() {
    ledger_.sweep_members();
    const std::optional<std::vector<Extent>> left = ledger_.sweep_blocks();
    if (!left) return;
    std::erase_if(deposits_, [&](const auto& deposit) {
      return !std::ranges::binary_search(*left, deposit.first, {}, &Extent::segment);
    });
    finished_ = left->empty();
  }

  Ledger ledger_{Descriptor(kKeeperFile)};
  Descriptor listener_{kKeeperListener};
  std::map<std::uint64_t, Descriptor> deposits_;
  bool finished_ = false;
};

}  // namespace
}  // namespace devhal::detail::ipc

int main() {
  using namespace devhal::detail::ipc;
  try {
    Keeper keeper;
    if (!detach()) return 1;
    keeper.run();
    return 0;
  } catch (const std::exception&) {
    std::fputs("devhal-keeper: only the devhal library of its own version starts this\n", stderr);
    return 1;
  }
}
