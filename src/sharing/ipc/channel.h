#pragma once

#include <cstdint>
#include <optional>

#include "sharing/ipc/descriptor.h"

// The local socket at which a ledger's keeper hands out descriptors. Its name is abstract, so it
// leaves nothing in the file system. Each end talks only to processes of its own user.

namespace devhal::detail::ipc {

/// Stands for the ledger's own file. The other keys are segments of device memory.
inline constexpr std::uint64_t kLedgerKey = 0;

enum class Verb : std::uint64_t { fetch, deposit, withdraw };

/// A connection carries one each way.
struct Message {
  Verb verb;
  std::uint64_t key;
  Descriptor descriptor = {};
};

/// None if the name is taken.
Descriptor listen_at(std::int32_t name);
/// None if nobody is calling, or the caller is another user's.
Descriptor accept_call(const Descriptor& listener);

bool send_message(const Descriptor& socket, Verb verb, std::uint64_t key, int descriptor);
std::optional<Message> receive_message(const Descriptor& socket);

/// Asks a keeper, and returns the descriptor in its answer. None if there is no such keeper or
/// key. Throws ValueError if it is another user's, and DeviceError if it does not answer.
Descriptor call_keeper(std::int32_t name, Verb verb, std::uint64_t key, int descriptor = -1);

}  // namespace devhal::detail::ipc
