#include "sharing/ipc/channel.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>

#include "base/text.h"
#include "devhal/error.h"

namespace devhal::detail::ipc {
namespace {

constexpr std::chrono::seconds kPatience{20};

class SocketName {
 public:
  explicit SocketName(std::int32_t name) {
    const std::string text = concat("devhal-shared-", name);
    address_.sun_family = AF_UNIX;
    text.copy(address_.sun_path + 1, text.size());
    size_ = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + text.size());
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  socklen_t size() const { return size_; }

 private:
  sockaddr_un address_{};
  socklen_t size_;
};

/// A message as the kernel takes it.
struct Packet {
  Packet() {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }

  std::array<std::uint64_t, 2> words{};
  iovec part{words.data(), sizeof words};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

Descriptor make_socket(int flags) {
  Descriptor made(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0));
  if (!made) throw_system_error("make a local socket");
  return made;
}

void limit_waits(const Descriptor& socket, std::chrono::seconds limit) {
  const timeval time{limit.count(), 0};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(socket.get(), SOL_SOCKET, option, &time, sizeof time);
  }
}

bool is_own_user(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
}

}  // namespace

Descriptor listen_at(std::int32_t name) {
  Descriptor listener = make_socket(SOCK_NONBLOCK);
  const SocketName address(name);
  if (bind(listener.get(), address.get(), address.size()) == 0 &&
      listen(listener.get(), SOMAXCONN) == 0) {
    return listener;
  }
  if (errno != EADDRINUSE) throw_system_error("listen on a local socket");
  return {};
}

Descriptor accept_call(const Descriptor& listener) {
  Descriptor call(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!call || !is_own_user(call)) return {};
  limit_waits(call, std::chrono::seconds(1));
  return call;
}

bool send_message(const Descriptor& socket, Verb verb, std::uint64_t key, int descriptor) {
  Packet packet;
  packet.words = {static_cast<std::uint64_t>(verb), key};
  if (descriptor < 0) {
    packet.header.msg_controllen = 0;
  } else {
    cmsghdr* rights = CMSG_FIRSTHDR(&packet.header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof descriptor);
    std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
  }
  return sendmsg(socket.get(), &packet.header, MSG_NOSIGNAL) == sizeof packet.words;
}

std::optional<Message> receive_message(const Descriptor& socket) {
  Packet packet;
  const ssize_t size = recvmsg(socket.get(), &packet.header, MSG_CMSG_CLOEXEC);
  if (size <= 0) return {};
  Message message{static_cast<Verb>(packet.words[0]), packet.words[1]};
  const cmsghdr* rights = CMSG_FIRSTHDR(&packet.header);
  if (rights != nullptr) {
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
    message.descriptor = Descriptor(descriptor);
  }
  const auto flags = static_cast<unsigned>(packet.header.msg_flags);
  if ((flags & unsigned{MSG_CTRUNC}) != 0 || (rights != nullptr && !message.descriptor)) {
    errno = EMFILE;
    throw_system_error("receive a descriptor");
  }
  if (size != sizeof packet.words) return {};
  return message;
}

Descriptor call_keeper(std::int32_t name, Verb verb, std::uint64_t key, int descriptor) {
  const SocketName address(name);
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  // A keeper that is killed in mid-call has a successor at the same socket.
  while (std::chrono::steady_clock::now() < deadline) {
    const Descriptor call = make_socket(0);
    limit_waits(call, std::chrono::seconds(2));
    if (connect(call.get(), address.get(), address.size()) != 0) {
      if (errno == ECONNREFUSED) return {};
      if (errno != EINTR && errno != EAGAIN) throw_system_error("connect to a local socket");
      continue;
    }
    if (!is_own_user(call)) {
      throw ValueError("the shared memory belongs to another user; run both processes as one");
    }
    if (!send_message(call, verb, key, descriptor)) continue;
    if (std::optional<Message> answer = receive_message(call)) return std::move(answer->descriptor);
  }
  throw DeviceError(concat("the devhal-keeper process of this shared memory has not answered for ",
                           kPatience.count(), " s; is it stopped?"));
}

}  // namespace devhal::detail::ipc
