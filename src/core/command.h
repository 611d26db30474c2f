#pragma once

#include <cstdint>
#include <new>

#include "core/layouts.h"
#include "core/use.h"

namespace devhal::detail {

/// What a command's payload does.
enum class WorkKind : std::uint8_t {
  op,           ///< Runs a built-in op or a user's kernel. It has `layouts()`.
  copy,         ///< Copies bytes.
  host_call,    ///< Calls a user's function. It has `layouts()`.
  native_call,  ///< Stands for what the user has queued on the native stream since `began`.
  graph,        ///< Replays a graph, whose steps each meet poison for themselves.
  marker,       ///< Records an event.
  order,        ///< Takes a place in the order but touches no bytes, so poison passes it by.
};

/// Whether a command may be given to the driver by the thread that submits it.
enum class Dispatch : std::uint8_t {
  direct_if_idle,  ///< If nothing is held back and it need not wait on the host.
  stream_thread,
};

inline Dispatch direct_if(bool quick) {
  return quick ? Dispatch::direct_if_idle : Dispatch::stream_thread;
}

/// Who touches a command's bytes. The order of work is the same for all; observers need to know.
enum class Actor : std::uint8_t {
  stream,   ///< The stream.
  host,     ///< The calling thread, which waits for the stream first.
  waiter,   ///< Nobody: the user asks the stream to wait for the bytes' earlier uses.
  runtime,  ///< Nobody: the command completes one that has been submitted already.
};

/// One piece of work. A `Payload` has a constant `WorkKind kKind`, and a function
/// `void run(Issuer&, std::uint64_t seq) const` that gives the work to the driver. For
/// a graph to capture it, see `Step`.
template <class Payload>
struct Command {
  const char* name;  ///< The user's call. The text lives for ever.
  Uses uses;
  Payload payload;
  Dispatch dispatch = Dispatch::direct_if_idle;
  Actor actor = Actor::stream;
};

template <class Payload, class... Options>
Command(const char*, Uses, Payload, Options...) -> Command<Payload>;

/// A payload may refer to its caller's variables. It then names a type `Kept`, which is made from
/// it and owns those, for when the work must wait.
template <class Payload>
struct KeptType {
  using Type = Payload;
};
template <class Payload>
  requires requires { typename Payload::Kept; }
struct KeptType<Payload> {
  using Type = typename Payload::Kept;
};

/// The shapes of a payload's operands, for messages and dumps.
template <class Payload>
Layouts layouts_in(const Payload& payload) noexcept {
  if constexpr (Payload::kKind == WorkKind::op || Payload::kKind == WorkKind::host_call) {
    try {
      return payload.layouts();
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): plain bytes will do.
    }
  }
  return {};
}

}  // namespace devhal::detail
