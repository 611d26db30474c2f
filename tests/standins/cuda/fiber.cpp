#include "standins/cuda/fiber.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <cstddef>
#include <utility>

#include "standins/common/ledger.h"

namespace standin::cuda {
namespace {

/// CUDA gives a thread at most 512 KiB.
constexpr std::size_t kStackBytes = 640 << 10, kGuardBytes = 64 << 10;

Fiber* running_fiber = nullptr;
std::array<void*, 5> resumer;

/// The builtin may not be in the same function as its `__builtin_setjmp`.
[[noreturn, gnu::noinline]] void jump(void** place) { __builtin_longjmp(place, 1); }

}  // namespace

Fiber::Fiber(void (*function)())
    : function_(function),
      stack_(mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0)) {
  require(stack_ != MAP_FAILED && mprotect(stack_, kGuardBytes, PROT_NONE) == 0,
          "the host has run out of mappings");
}

Fiber::~Fiber() { munmap(stack_, kStackBytes); }

void Fiber::resume() {
  running_fiber = this;
  if (__builtin_setjmp(resumer.data()) != 0) return;
  if (std::exchange(started_, true)) jump(place_.data());
  start();
}

void Fiber::pause() {
  if (__builtin_setjmp(running_fiber->place_.data()) == 0) jump(resumer.data());
}

void Fiber::start() {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = stack_, .ss_flags = 0, .ss_size = kStackBytes};
  context.uc_link = nullptr;
  const auto repeat = [] {
    while (true) {
      running_fiber->function_();
      pause();
    }
  };
  makecontext(&context, repeat, 0);
  setcontext(&context);
}

}  // namespace standin::cuda
