#include "tools/sites/native_code.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <filesystem>
#include <map>
#include <sstream>

#include "base/text.h"

// The linker defines these for each binary.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], __etext[];
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace devhal::detail {
namespace {

bool is_ours(std::uintptr_t address) {
  return address >= reinterpret_cast<std::uintptr_t>(__ehdr_start) &&
         address < reinterpret_cast<std::uintptr_t>(__etext);
}

/// Empty if the program cannot be run.
std::string output_of(std::vector<std::string> command) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return "";
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  const bool started =
      posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ) == 0;
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string output;
  std::array<char, 4096> piece{};
  for (ssize_t size = 1; started && (size > 0 || (size < 0 && errno == EINTR));) {
    size = read(ends[0], piece.data(), piece.size());
    if (size > 0) output.append(piece.data(), size);
  }
  close(ends[0]);
  while (started && waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  return output;
}

/// The user did not write the functions of these headers that were inlined into theirs.
bool is_library_header(std::string_view file) {
  return file.find("include/devhal/") != file.npos || file.find("include/c++/") != file.npos;
}

struct Call {
  std::string offset;
  SiteInfo* info;
};

/// For each address, addr2line prints it, then a function and a place for each level of inlining.
void read_line_tables(const std::string& binary, const std::vector<Call>& calls) {
  std::vector<std::string> command = {"addr2line", "-aifC", "-e", binary};
  for (const Call& call : calls) command.push_back(call.offset);
  std::istringstream lines(output_of(std::move(command)));
  SiteInfo* info = nullptr;
  auto next = calls.begin();
  for (std::string function, place; std::getline(lines, function);) {
    if (function.starts_with("0x")) {
      info = next == calls.end() ? nullptr : next++->info;
      continue;
    }
    if (!std::getline(lines, place) || info == nullptr || is_library_header(place)) continue;
    const std::size_t colon = place.rfind(':');
    if (colon != place.npos) std::from_chars(&place[colon + 1], &place[place.size()], info->line);
    if (info->line != 0) info->file = place.substr(0, colon);
    if (function != "??") info->function = function;
    info = nullptr;
  }
}

}  // namespace

[[gnu::noinline, gnu::no_sanitize_address]] std::uintptr_t native_caller() noexcept {
  struct Frame {
    const Frame* caller;
    std::uintptr_t return_address;
  };
  constexpr std::uintptr_t kLargestFrame = 64 << 10;
  const auto* frame = static_cast<const Frame*>(__builtin_frame_address(0));
  while (is_ours(frame->return_address)) {
    // The lower layers keep no frame pointers, in case one of them is in the chain.
    const std::uintptr_t size =
        reinterpret_cast<std::uintptr_t>(frame->caller) - reinterpret_cast<std::uintptr_t>(frame);
    if (size == 0 || size > kLargestFrame || size % alignof(Frame) != 0) return 0;
    frame = frame->caller;
  }
  return frame->return_address;
}

std::vector<SiteInfo> locate_calls(const std::vector<std::uintptr_t>& addresses) {
  std::vector<SiteInfo> infos(addresses.size());
  std::map<std::string, std::vector<Call>> by_binary;
  for (std::size_t i = 0; i < addresses.size(); ++i) {
    const std::uintptr_t call = addresses[i] - 1;
    Dl_info symbol;
    link_map* binary = nullptr;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if (dladdr1(reinterpret_cast<void*>(call), &symbol, reinterpret_cast<void**>(&binary),
                RTLD_DL_LINKMAP) == 0) {
      infos[i].file = hexadecimal(call);
      continue;
    }
    std::string path = binary->l_name;
    std::error_code ignored;
    if (path.empty()) path = std::filesystem::read_symlink("/proc/self/exe", ignored);
    const std::string offset = hexadecimal(call - binary->l_addr);
    infos[i].file = concat(path, "+", offset);
    by_binary[path].push_back({offset, &infos[i]});
  }
  for (const auto& [path, calls] : by_binary) read_line_tables(path, calls);
  return infos;
}

}  // namespace devhal::detail
