#include "tools/sites/native_code.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unwind.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <filesystem>
#include <map>
#include <sstream>
#include <utility>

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

bool is_library_binary(std::string_view path) {
  return path.find("/libc.so") != path.npos || path.find("/libstdc++.so") != path.npos;
}

struct Call {
  std::string offset;
  CallSource* source;
};

/// For each address, addr2line prints it, then a function and a place for each level of inlining.
void read_line_tables(const std::string& binary, const std::vector<Call>& calls) {
  std::vector<std::string> command = {"addr2line", "-aifC", "-e", binary};
  for (const Call& call : calls) command.push_back(call.offset);
  std::istringstream lines(output_of(std::move(command)));
  CallSource* source = nullptr;
  auto next = calls.begin();
  for (std::string function, place; std::getline(lines, function);) {
    if (function.starts_with("0x")) {
      source = next == calls.end() ? nullptr : next++->source;
      if (source != nullptr) source->in_library = true;  // Until a line of the user's is read.
      continue;
    }
    if (!std::getline(lines, place) || source == nullptr || is_library_header(place)) continue;
    SiteInfo& info = std::exchange(source->in_library, false)
                         ? source->lines.front()
                         : source->lines.emplace_back(SiteInfo{binary, 0, ""});
    const std::size_t colon = place.rfind(':');
    if (colon != place.npos) std::from_chars(&place[colon + 1], &place[place.size()], info.line);
    if (info.line != 0) info.file = place.substr(0, colon);
    if (function != "??") info.function = function;
  }
}

/// Both are 0 if the stack cannot be found.
struct StackBounds {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
};

[[gnu::noinline]] StackBounds find_stack() noexcept {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* lowest = nullptr;
  std::size_t bytes = 0;
  pthread_attr_getstack(&attributes, &lowest, &bytes);
  pthread_attr_destroy(&attributes);
  const auto begin = reinterpret_cast<std::uintptr_t>(lowest);
  return {begin, begin + bytes};
}

struct Unwinding {
  const std::uintptr_t* slot;  ///< The first that is wanted, and then the latest that was found.
  std::size_t count;
  std::vector<NativeFrame> frames = {};
};

/// On x86-64 a call leaves its return address just below the callee's frame address. Where that
/// does not hold, no frame is found.
[[gnu::no_sanitize_address]] _Unwind_Reason_Code note_frame(_Unwind_Context* context, void* data) {
  auto& [latest, count, frames] = *static_cast<Unwinding*>(data);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* slot = reinterpret_cast<const std::uintptr_t*>(_Unwind_GetCFA(context)) - 1;
  if (frames.empty() && slot != latest) return slot < latest ? _URC_NO_REASON : _URC_END_OF_STACK;
  const std::uintptr_t address = _Unwind_GetIP(context);
  if (address == 0 || *slot != address) return _URC_END_OF_STACK;
  if (!frames.empty()) frames.back().words = static_cast<std::uint32_t>(slot - latest);
  if (frames.size() == count) return _URC_END_OF_STACK;
  frames.push_back({address, 0});
  latest = slot;
  return _URC_NO_REASON;
}

}  // namespace

[[gnu::noinline, gnu::no_sanitize_address]] const std::uintptr_t* native_return_slot() noexcept {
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
    if (size == 0 || size > kLargestFrame || size % alignof(Frame) != 0) return nullptr;
    frame = frame->caller;
  }
  return &frame->return_address;
}

std::vector<NativeFrame> unwind_from(const std::uintptr_t* slot, std::size_t count) {
  Unwinding unwinding{slot, count};
  unwinding.frames.reserve(count);  // Nothing may throw through the unwinder.
  _Unwind_Backtrace(note_frame, &unwinding);
  return std::move(unwinding.frames);
}

std::size_t words_from(const std::uintptr_t* slot) noexcept {
  static thread_local const StackBounds stack = find_stack();
  const auto from = reinterpret_cast<std::uintptr_t>(slot);
  return from >= stack.begin && from < stack.end ? (stack.end - from) / sizeof *slot : 0;
}

std::vector<CallSource> locate_calls(const std::vector<std::uintptr_t>& addresses) {
  std::vector<CallSource> sources(addresses.size());
  std::map<std::string, std::vector<Call>> by_binary;
  for (std::size_t i = 0; i < addresses.size(); ++i) {
    SiteInfo& info = sources[i].lines.emplace_back();
    const std::uintptr_t call = addresses[i] - 1;
    Dl_info symbol;
    link_map* binary = nullptr;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if (dladdr1(reinterpret_cast<void*>(call), &symbol, reinterpret_cast<void**>(&binary),
                RTLD_DL_LINKMAP) == 0) {
      info.file = hexadecimal(call);
      continue;
    }
    std::string path = binary->l_name;
    std::error_code ignored;
    if (path.empty()) path = std::filesystem::read_symlink("/proc/self/exe", ignored);
    const std::string offset = hexadecimal(call - binary->l_addr);
    info.file = concat(path, "+", offset);
    sources[i].in_library = is_ours(call) || is_library_binary(path);
    if (!sources[i].in_library) by_binary[path].push_back({offset, &sources[i]});
  }
  for (const auto& [path, calls] : by_binary) read_line_tables(path, calls);
  return sources;
}

}  // namespace devhal::detail
