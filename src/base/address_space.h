#pragma once

#include <cstddef>

// Manners in a process whose addresses are limited, as by `ulimit -v`.

namespace devhal::detail {

/// Under a limit on addresses or data, keeps some aside until the end of the scope. What is mapped
/// in the scope then cannot take the last of them, without which the C library aborts the process
/// when a thread starts or an exception is thrown.
class Headroom {
 public:
  Headroom() noexcept;
  ~Headroom();
  Headroom(const Headroom&) = delete;
  Headroom& operator=(const Headroom&) = delete;

  /// False if too little is left already.
  explicit operator bool() const { return !limited_ || kept_ != nullptr; }
  bool limited() const { return limited_; }

 private:
  bool limited_;
  void* kept_ = nullptr;
};

/// About how many addresses a process has on this machine.
std::size_t address_space_size();
/// Has the C library return its free memory to the system.
void trim_heap() noexcept;

}  // namespace devhal::detail
