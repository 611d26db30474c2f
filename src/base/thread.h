#pragma once

#include <pthread.h>

#include <csignal>
#include <exception>
#include <thread>

namespace devhal::detail {

/// Starts a detached thread that leaves signals to the program's own. False if there is none to be
/// had.
inline bool start_background_thread(const char* name, void (*work)()) noexcept {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  bool started = true;
  try {
    std::thread([=] {
      pthread_setname_np(pthread_self(), name);
      work();
    }).detach();
  } catch (const std::exception&) {
    started = false;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return started;
}

}  // namespace devhal::detail
