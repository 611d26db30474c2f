#include "runtime/plugin.h"

#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>

#include "base/text.h"
#include "base/unicode.h"
#include "drivers/common/library.h"
#include "runtime/internals.h"
#include "runtime/native_memory.h"

namespace devhal {
namespace detail {
namespace {

constexpr std::size_t kAlignment = 16;

/// False for a GPU's memory, say. It takes a failure of the call itself for a yes.
bool host_can_read(void* pointer) {
  char byte = 0;
  const iovec to{&byte, 1};
  const iovec from{pointer, 1};
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1 || errno != EFAULT;
}

class Plugin final : public MemorySource {
 public:
  Plugin(const PluggableAllocator& allocator, DeviceState& device)
      : allocator_(allocator),
        device_(device),
        stream_(reinterpret_cast<void*>(
            Internals::state(streams_of(device).default_stream()).queue().native_handle())),
        reachable_(!device.device().is_host()) {}

  Traits traits() const override { return device_.memory().traits(); }
  MemoryInfo info() override { return device_.memory().info(); }

  std::uintptr_t allocate(std::size_t bytes) override {
    void* pointer = nullptr;
    device_.memory().call_on_device(
        [&] { pointer = allocator_.allocate(bytes, device_.device().id(), stream_); });
    const std::uintptr_t handle = address_of(pointer).handle;
    if (handle == 0) return 0;
    reachable_ = reachable_ || host_can_read(pointer);
    const char* const fault =
        handle % kAlignment != 0 ? "is not aligned to 16 bytes"
        : !reachable_ ? "the host cannot reach; make the accelerator the current device first"
                      : nullptr;
    if (fault == nullptr) return handle;
    release(handle, bytes);
    throw ValueError(concat("PluggableAllocator: for a tensor on ", device_.device().str(),
                            " it returned ", hexadecimal(handle), ", which ", fault));
  }

  void release(std::uintptr_t handle, std::size_t bytes) noexcept override {
    try {
      device_.memory().call_on_device(
          [&] { allocator_.free(reinterpret_cast<void*>(handle), bytes, stream_); });
    } catch (...) {  // NOLINT(bugprone-empty-catch): a free has nobody to throw to.
    }
  }

 private:
  const PluggableAllocator allocator_;
  DeviceState& device_;
  void* const stream_;
  bool reachable_;  ///< Its memory is known to suit the device. A pool allocates on one thread at a
                    ///< time.
};

Library open_library(const std::string& path) {
  std::string why = "it is empty, or has a NUL";
  const bool valid = !path.empty() && path.find('\0') == path.npos;
  if (const std::optional<Library> library = valid ? Library::open(path, &why) : std::nullopt)
    return *library;
  throw ValueError(concat("PluggableAllocator: cannot load ", quoted(path), ": ", printable(why)));
}

template <class Pointer>
Pointer find_function(const std::string& path, const std::string& name) {
  const Library library = open_library(path);
  void* const function = name.find('\0') == name.npos ? library.find(name.c_str()) : nullptr;
  if (function != nullptr) return reinterpret_cast<Pointer>(function);
  throw ValueError(concat("PluggableAllocator: ", printable(path), " has no function ",
                          quoted(name), "; in C++, declare it extern \"C\""));
}

}  // namespace

std::shared_ptr<MemorySource> make_plugin(const PluggableAllocator& allocator,
                                          DeviceState& device) {
  if (is_opaque(device)) {
    throw ValueError(
        concat("PluggableAllocator: the memory of ", device.device().str(),
               " has no addresses, so it cannot come from one; import it with from_dlpack"));
  }
  return std::make_shared<Plugin>(allocator, device);
}

}  // namespace detail

PluggableAllocator::PluggableAllocator(Allocate allocate_function, Free free_function)
    : allocate(allocate_function), free(free_function) {
  if (allocate == nullptr || free == nullptr)
    throw ValueError("PluggableAllocator: a function is null; give both");
}

PluggableAllocator::PluggableAllocator(const std::string& path, const std::string& alloc_fn_name,
                                       const std::string& free_fn_name)
    : allocate(detail::find_function<Allocate>(path, alloc_fn_name)),
      free(detail::find_function<Free>(path, free_fn_name)) {}

}  // namespace devhal
