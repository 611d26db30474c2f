#pragma once

// A stand-in for AscendCL and aclnn. It takes nothing from the driver's declarations: its
// signatures and numbers are written out again, so that a slip in either shows.
//
// Settings, beyond the common ones:
//   DEVICES (2), VIRTUAL_MEMORY (1), PEER_ACCESS (1)
//   CHIP (910)        910 for an Ascend910B3 (A2), 93 for an Ascend910_9391 (A3),
//                     310 for an Ascend310P3
//   EXTRA_WORKSPACE   bytes that every operator asks for beyond its need
//
// Kinds of queued work: "kernel", "copy". Kinds of live object: "context", "stream", "event",
// "event slot", "descriptor", "executor", "reservation", "mapping", "physical", "pinned".

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "standins/common/ledger.h"
#include "standins/common/queue.h"

#define ACL_EXPORT extern "C" [[gnu::visibility("default")]]

namespace standin::ascend {

inline constexpr int kBadArgument = 107000;
inline constexpr int kUnsupported = 207000;
inline constexpr int kOutOfMemory = 207001;

/// A device's default context.
struct Context {
  int device = 0;
  Health health{.misuse_status = 507015};
  bool stops_on_failure = false;  ///< Until it does, no call reports a fault.
  int event_slots = 0;
  std::set<int> peers;
  Counted counted{"context"};
};

struct State {
  std::optional<int> tried_at_depth;  ///< The fork depth at the last `aclInit`, failed or not.
  int started_at_depth = -1;
  std::string config;
  std::string config_path;
  std::map<int, Context> contexts;
  std::map<const void*, Context*> streams;
};

inline State& state() { return the<State>(); }

inline bool is_310p() { return setting("CHIP", 910) == 310; }

/// Runs an entry point that needs `aclInit`, and keeps a message for any failure.
int call(const char* name, const std::function<void()>& body);
/// Refuses with a message of its own.
[[noreturn]] void refuse(int status, std::string message);

/// The calling thread's context.
Context& current();
/// Reports the context's fault, if it is one that reports.
void check_health(const Context& context);
/// The queue of a healthy stream of the current context. Blocks while it is full.
Queue& queue_of(const void* stream);

inline std::uintptr_t number(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

}  // namespace standin::ascend
