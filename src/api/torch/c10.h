#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

// What devhal uses of PyTorch's core library, libc10, by the Itanium C++ ABI. None of it is a
// stable interface, so all is looked up by name and checked before use.

namespace devhal::detail::c10 {

using Deleter = void (*)(void*);

/// The layout of `c10::DataPtr`. As that has a destructor, a function returns it through memory
/// that the caller supplies; a struct of this size is returned in the same way.
struct DataPtr {
  void* data;
  Deleter deleter;
  void* context;
  std::int8_t device_type = 0;  ///< The CPU.
  std::int8_t device_index = -1;
};

/// A `c10::Allocator` that has no fields.
struct Allocator {
  // Places in the table of virtual functions, after the two destructors.
  static constexpr std::size_t kAllocate = 2;
  static constexpr std::size_t kIsSimple = 3;
  static constexpr std::size_t kRawDeleter = 4;
  /// The words of the table before its first function: an offset, and the type.
  static constexpr std::size_t kHeader = 2;

  void* const* functions;
};

struct Library {
  /// The one instance of `DefaultCPUAllocator`, and that class's whole table.
  Allocator* allocator;
  std::span<void* const> table;
  DataPtr (*allocate)(Allocator*, std::size_t bytes);
  Deleter deleter;

  /// `ProfiledCPUMemoryReporter`, which tells the memory profiler.
  void* reporter;
  void (*report_new)(void* reporter, void* data, std::size_t bytes);
  void (*report_delete)(void* reporter, void* data);
  void (*report_out_of_memory)(void* reporter, std::size_t bytes);
};

/// Throws ValueError, with the reason, if it is not loaded or does not fit.
const Library& library();

/// Throws `c10::OutOfMemoryError`, which is `torch.cuda.OutOfMemoryError` in Python.
[[noreturn]] void throw_out_of_memory(const std::string& message);

}  // namespace devhal::detail::c10
