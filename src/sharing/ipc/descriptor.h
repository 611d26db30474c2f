#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

namespace devhal::detail::ipc {

struct Unpin {
  void operator()(void* page) const noexcept;
};
/// Keeps a descriptor's locks even if it is closed. A child inherits it, as it does the descriptor.
using Pin = std::unique_ptr<void, Unpin>;

/// Owns a file descriptor, or none. The program may close it behind our back and reuse the number,
/// so nothing is changed or closed through a number that names another file.
class Descriptor {
 public:
  Descriptor() = default;
  /// Moves it off the numbers of the standard streams. Empty, with `errno` set, if it cannot.
  explicit Descriptor(int number);
  Descriptor(Descriptor&& other) noexcept
      : number_(std::exchange(other.number_, -1)), identity_(std::move(other.identity_)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    std::swap(identity_, other.identity_);
    return *this;
  }
  ~Descriptor();

  /// -1 if the program has closed it.
  int get() const;
  explicit operator bool() const { return get() >= 0; }

  /// The same file, opened anew so that the two share no locks.
  Descriptor reopen() const;

  /// Locks one byte until this descriptor and all its copies are closed, which the kernel does
  /// for a process that is killed. False if another holds it.
  bool try_lock(std::size_t byte) const;
  void unlock(std::size_t byte) const;
  /// True also if that cannot be told.
  bool locked_by_another(std::size_t byte) const;
  Pin pin() const;

  /// Maps part of the file. Throws OutOfMemoryError.
  void* map(std::uint64_t offset, std::size_t bytes) const;
  /// Puts memory under part of the file, so that no access can fault. False if there is too little.
  bool commit(std::uint64_t offset, std::size_t bytes) const;
  /// Takes the memory from under part of the file, in every process that maps it.
  void discard(std::uint64_t offset, std::uint64_t bytes) const noexcept;

 private:
  using Identity = std::pair<std::uint64_t, std::uint64_t>;  ///< Device and inode.
  static Identity identify(int number);
  /// Throws DeviceError if the program has closed it.
  int require() const;

  int number_ = -1;
  Identity identity_;
};

/// Whether `ulimit -f` allows a file of this size. Passing it would raise SIGXFSZ.
bool within_file_limit(std::uint64_t bytes);

/// Throws DeviceError for `errno`, or OutOfMemoryError.
[[noreturn]] void throw_system_error(std::string_view action);

}  // namespace devhal::detail::ipc
