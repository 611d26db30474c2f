#pragma once

namespace devhal::detail {

/// Has every fork hold a lock, so that the child finds it free and what it guards whole. Declare
/// one at namespace scope, for a lock under which no other is taken and nothing waits.
class HeldAcrossFork {
 public:
  template <class Lock>
  explicit HeldAcrossFork(Lock& lock)
      : lock_(&lock), set_([](void* erased, bool locked) {
          locked ? static_cast<Lock*>(erased)->lock() : static_cast<Lock*>(erased)->unlock();
        }) {
    first = this;
  }
  HeldAcrossFork(const HeldAcrossFork&) = delete;
  HeldAcrossFork& operator=(const HeldAcrossFork&) = delete;

  static void set_all(bool locked) noexcept {
    for (const HeldAcrossFork* held = first; held != nullptr; held = held->next_) {
      held->set_(held->lock_, locked);
    }
  }

 private:
  static inline constinit const HeldAcrossFork* first = nullptr;

  void* lock_;
  void (*set_)(void* lock, bool locked);
  const HeldAcrossFork* next_ = first;
};

}  // namespace devhal::detail
