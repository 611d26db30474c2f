#pragma once

#include <array>

namespace standin::cuda {

/// A function with a stack of its own, which can pause. Only one fiber runs at a time in the
/// process. A switch makes no system call, and no call that a sanitizer intercepts. No exception
/// may be thrown on a fiber.
class Fiber {
 public:
  explicit Fiber(void (*function)());
  /// A function that has paused is abandoned.
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  /// Runs the function until it pauses or returns. After a return, it starts again.
  void resume();
  /// Called on a fiber, returns from its `resume`.
  static void pause();

 private:
  void start();

  void (*function_)();
  void* stack_;
  bool started_ = false;
  std::array<void*, 5> place_{};
};

}  // namespace standin::cuda
