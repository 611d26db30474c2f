// A stand-in for the parts of PyTorch's libc10 that devhal uses, with the same names and layouts.
// The macros make it differ as other versions of PyTorch do, or might.

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

namespace c10 {

using Deleter = void (*)(void*);

struct DataPtr {
#ifdef LONGER_RESULT
  std::uint64_t generation = 0;
#endif
  void* data;
  std::unique_ptr<void, Deleter> context;
  std::int8_t device_type = 0;
  std::int8_t device_index = -1;
};

struct Allocator {
  virtual ~Allocator();
#ifdef EARLIER_FUNCTION
  virtual void crash() { std::abort(); }
#endif
  virtual DataPtr allocate(std::size_t bytes) = 0;
  virtual bool is_simple_data_ptr(const DataPtr& pointer) const;
  virtual Deleter raw_deleter() const { return nullptr; }
  virtual void copy_data() const = 0;
  virtual int function_of_a_later_version() const { return 7; }
};
Allocator::~Allocator() = default;
bool Allocator::is_simple_data_ptr(const DataPtr& pointer) const {
  return pointer.data == pointer.context.get();
}

struct DefaultCPUAllocator final : Allocator {
  DataPtr allocate(std::size_t bytes) override;
  Deleter raw_deleter() const override { return std::free; }
  void copy_data() const override {}
};
DataPtr DefaultCPUAllocator::allocate(std::size_t bytes) {
  void* const data = std::aligned_alloc(256, (bytes + 255) / 256 * 256);
  return {.data = data, .context = {data, std::free}};
}

DefaultCPUAllocator default_allocator;
DefaultCPUAllocator other_allocator;
Allocator* volatile current_allocator = &default_allocator;

Allocator* GetDefaultCPUAllocator() { return &default_allocator; }
Allocator* GetCPUAllocator() { return current_allocator; }

struct ProfiledCPUMemoryReporter {
  void New(void* data, std::size_t bytes);
  void Delete(void* data);
  void OutOfMemory(std::size_t bytes);
  std::string log;
};
void ProfiledCPUMemoryReporter::New(void* /*data*/, std::size_t /*bytes*/) { log += "new "; }
void ProfiledCPUMemoryReporter::Delete(void* /*data*/) { log += "delete "; }
#ifndef LACKS_A_FUNCTION
void ProfiledCPUMemoryReporter::OutOfMemory(std::size_t /*bytes*/) { log += "refused "; }
#endif

ProfiledCPUMemoryReporter& profiledCPUMemoryReporter() {
  static ProfiledCPUMemoryReporter reporter;
  return reporter;
}

struct SourceLocation {
  const char* function;
  const char* file;
  std::uint32_t line;
};

struct Error : std::exception {
  Error(SourceLocation location, std::string message);
  const char* what() const noexcept override { return text.c_str(); }
  std::string text;
};
Error::Error(SourceLocation /*location*/, std::string message) : text(std::move(message)) {}

struct [[gnu::visibility("hidden")]] OutOfMemoryError : Error {};

}  // namespace c10

extern "C" {

/// Told of each exception, by the name of its type in Python.
using Raise = void (*)(const char* type, const char* message);

void* standin_cpu_allocate(std::size_t bytes) {
  return c10::GetCPUAllocator()->allocate(bytes).context.release();
}
void standin_cpu_free(void* data) { c10::GetCPUAllocator()->raw_deleter()(data); }
/// As PyTorch's random ops and `get_rng_state` do with their generator's lock.
void standin_allocate_under_a_lock(std::size_t bytes) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  c10::GetCPUAllocator()->allocate(bytes);
}
int standin_later_function() { return c10::GetCPUAllocator()->function_of_a_later_version(); }
void standin_replace_allocator() { c10::current_allocator = &c10::other_allocator; }
const char* standin_reports() { return c10::profiledCPUMemoryReporter().log.c_str(); }

/// Calls a function of up to four integers and pointers, as PyTorch's bindings would.
std::uintptr_t standin_call(std::uintptr_t (*function)(...), const std::uintptr_t* with,
                            Raise raise) {
  try {
    return function(with[0], with[1], with[2], with[3]);
  } catch (const c10::OutOfMemoryError& error) {
    raise("OutOfMemoryError", error.what());
  } catch (const std::exception& error) {
    raise("RuntimeError", error.what());
  }
  return 0;
}
}
