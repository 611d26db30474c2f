#include "kernel/programs.h"

#include <map>
#include <mutex>
#include <tuple>

#include "base/lifecycle.h"
#include "base/text.h"

namespace devhal::detail {
namespace {

/// One with no program is being compiled.
using Table = std::map<std::pair<DeviceState*, std::string>, const Program*>;

constinit std::mutex mutex;

Table& table() {
  static auto* const programs = new Table;
  return *programs;
}

/// The child has none of the threads that were compiling.
HeldAcrossFork programs_across_fork(mutex, LockRank::leaf, [] {
  std::erase_if(table(), [](const auto& entry) { return entry.second == nullptr; });
});

std::string key_of(const KernelSource& source) {
  std::string key = concat(source.name, " ", static_cast<int>(source.grid), int{source.own_body},
                           int{source.overlapping}, int{source.checked});
  for (const KernelParameter& parameter : source.parameters) {
    key += concat(",", static_cast<int>(parameter.role), name(parameter.dtype), " ",
                  int{parameter.type_letter}, " ", parameter.name);
  }
  return concat(key, ";", source.header.size(), ";", source.header, source.body);
}

}  // namespace

const Program& program_for(DeviceState& device, const KernelSource& source) {
  const Table::key_type key(&device, key_of(source));
  const Program* program = nullptr;
  bool claimed = false;
  Wait(Wait::Kind::sleeping, {}, "a compiler").until([&] {
    const std::lock_guard lock(mutex);
    const auto [entry, is_new] = table().try_emplace(key, nullptr);
    std::tie(program, claimed) = std::pair(entry->second, is_new);
    return claimed || program != nullptr;
  });
  if (!claimed) return *program;

  Blocked blocked("a compiler");
  blocked.begin();
  const Unlocked unlocked;
  try {
    program = device.call_driver([&] { return device.backend().compile(source).release(); });
  } catch (...) {
    {
      const std::lock_guard lock(mutex);
      table().erase(key);
    }
    // A terminal's Ctrl-C ends the compiler too, and is then the error to raise.
    if (const Frontend* front = frontend()) front->check_interrupt();
    throw;
  }
  const std::lock_guard lock(mutex);
  table()[key] = program;
  return *program;
}

}  // namespace devhal::detail
