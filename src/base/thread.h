#pragma once

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <exception>
#include <new>
#include <string_view>
#include <thread>
#include <utility>

#include "base/address_space.h"

namespace devhal::detail {

/// The kernel's number for this thread. glibc has `gettid` only from 2.30 on.
inline int thread_id() noexcept { return static_cast<int>(syscall(SYS_gettid)); }

/// Throws std::bad_alloc if the process is short of addresses, and otherwise std::system_error.
template <class Work>
std::thread start_thread(Work work) {
  if (!Headroom()) throw std::bad_alloc();
  return std::thread(std::move(work));
}

/// Linux keeps 15 bytes of a name. The cut falls between characters.
inline void name_this_thread(std::string_view name) noexcept {
  std::array<char, 16> text{};
  std::size_t size = std::min(name.size(), text.size() - 1);
  while (size != 0 && size < name.size() && (name[size] & 0xC0) == 0x80) --size;
  name.copy(text.data(), size);
  pthread_setname_np(pthread_self(), text.data());
}

/// Starts a detached thread that leaves signals to the program's own. False if there is none to be
/// had.
inline bool start_background_thread(const char* name, void (*work)()) noexcept {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  bool started = true;
  try {
    start_thread([=] {
      name_this_thread(name);
      work();
    }).detach();
  } catch (const std::exception&) {
    started = false;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return started;
}

}  // namespace devhal::detail
