#include "api/torch/c10.h"

#include <cxxabi.h>
#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "base/text.h"
#include "devhal/error.h"

namespace devhal::detail::c10 {
namespace {

// The constructor of `c10::Error`, for each of libstdc++'s two kinds of string.
constexpr const char* kMakeError =
    "_ZN3c105ErrorC1ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE";
constexpr const char* kMakeErrorWithOldString = "_ZN3c105ErrorC1ENS_14SourceLocationESs";

struct SourceLocation {
  const char* function;
  const char* file;
  std::uint32_t line;
};

void* find_symbol(const char* name) {
  void* const handle = dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD);  // It stays open.
  if (handle == nullptr) throw ValueError("it has not loaded a libc10.so");
  return dlsym(handle, name);
}

template <class Pointer = void*>
Pointer symbol(const char* name) {
  void* const found = find_symbol(name);
  if (found == nullptr) throw ValueError(concat("its libc10.so lacks ", name));
  return reinterpret_cast<Pointer>(found);
}

std::span<void* const> virtual_table(const char* name) {
  const void* const words = symbol(name);
  Dl_info place{};
  void* entry = nullptr;
  const bool sized = dladdr1(words, &place, &entry, RTLD_DL_SYMENT) != 0 && entry != nullptr;
  return {static_cast<void* const*>(words),
          sized ? static_cast<const ElfW(Sym)*>(entry)->st_size / sizeof(void*) : 0};
}

/// The order of the virtual functions shows in the abstract class's table: `allocate` and
/// `copy_data` are pure, and of the two between them one has a name. Later ones do not matter.
void check_functions() {
  const std::span<void* const> table = virtual_table("_ZTVN3c109AllocatorE");
  const void* const pure = symbol("__cxa_pure_virtual");
  const auto at = [&](std::size_t place) { return table[Allocator::kHeader + place]; };
  if (table.size() <= Allocator::kHeader + Allocator::kRawDeleter + 1 ||
      at(Allocator::kAllocate) != pure || at(Allocator::kRawDeleter) == pure ||
      at(Allocator::kRawDeleter + 1) != pure ||
      at(Allocator::kIsSimple) !=
          find_symbol("_ZNK3c109Allocator18is_simple_data_ptrERKNS_7DataPtrE")) {
    throw ValueError("its c10::Allocator has other virtual functions than devhal knows");
  }
}

/// Has the allocator write its result where a longer one can do no harm.
void check_result(const Library& c10) {
  struct Probe {
    DataPtr result;
    std::array<std::uintptr_t, 32> beyond;
  };
  constexpr unsigned char kUnwritten = 0xA5;
  Probe probe{};
  std::memset(static_cast<void*>(&probe), kUnwritten, sizeof probe);
  const auto unwritten = probe.beyond;
  new (&probe.result) DataPtr(c10.allocate(c10.allocator, 1));
  asm("" : : "r"(&probe) : "memory");
  const DataPtr& result = probe.result;
  if (result.deleter != c10.deleter || result.data == nullptr || result.context != result.data ||
      result.device_type != DataPtr().device_type ||
      result.device_index != DataPtr().device_index || probe.beyond != unwritten) {
    throw ValueError("its c10::DataPtr has another layout than devhal knows");
  }
  c10.deleter(result.data);
}

Library load() {
  check_functions();
  Library c10{};
  c10.allocator = symbol<Allocator* (*)()>("_ZN3c1022GetDefaultCPUAllocatorEv")();
  c10.table = virtual_table("_ZTVN3c1019DefaultCPUAllocatorE");
  if (symbol<Allocator* (*)()>("_ZN3c1015GetCPUAllocatorEv")() != c10.allocator ||
      c10.allocator->functions != c10.table.data() + Allocator::kHeader) {
    throw ValueError("something else has replaced its CPU allocator");
  }
  const auto bind = [](auto& function, void* address) {
    function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(address);
  };
  c10.reporter = symbol<void* (*)()>("_ZN3c1025profiledCPUMemoryReporterEv")();
  bind(c10.report_new, symbol("_ZN3c1025ProfiledCPUMemoryReporter3NewEPvm"));
  bind(c10.report_delete, symbol("_ZN3c1025ProfiledCPUMemoryReporter6DeleteEPv"));
  bind(c10.report_out_of_memory, symbol("_ZN3c1025ProfiledCPUMemoryReporter11OutOfMemoryEm"));
  symbol("_ZTIN3c105ErrorE");
  if (find_symbol(kMakeError) == nullptr) symbol(kMakeErrorWithOldString);

  Deleter (*raw_deleter)(const Allocator*) = nullptr;
  bind(raw_deleter, c10.allocator->functions[Allocator::kRawDeleter]);
  bind(c10.allocate, c10.allocator->functions[Allocator::kAllocate]);
  c10.deleter = raw_deleter(c10.allocator);
  check_result(c10);
  return c10;
}

/// A string is passed by its address, and its caller destroys it.
void make_error(void* place, const std::string& message) {
  using Constructor = void (*)(void* place, SourceLocation, void* string);
  const SourceLocation location{"allocate", "devhal", 0};
  if (void* const make = find_symbol(kMakeError)) {
    std::string text = message;
    return reinterpret_cast<Constructor>(make)(place, location, &text);
  }
  void* text = nullptr;  // All that the old kind of string holds.
  const std::allocator<char> allocator;
  symbol<void (*)(void**, const char*, const void*)>("_ZNSsC1EPKcRKSaIcE")(&text, message.c_str(),
                                                                           &allocator);
  symbol<Constructor>(kMakeErrorWithOldString)(place, location, static_cast<void*>(&text));
  symbol<void (*)(void*)>("_ZNSsD1Ev")(static_cast<void*>(&text));
}

}  // namespace

const Library& library() {
  static const Library loaded = load();
  return loaded;
}

// `OutOfMemoryError` adds nothing to `Error`, and some versions export none of its symbols. So this
// makes an `Error`, and throws it with a description of the other type: handlers go by its name.
void throw_out_of_memory(const std::string& message) {
  constexpr std::size_t kRoom = 2048;  // Ten times what an `Error` takes.
  static auto* const type = new abi::__si_class_type_info(
      "N3c1016OutOfMemoryErrorE", symbol<const abi::__class_type_info*>("_ZTIN3c105ErrorE"));
  std::unique_ptr<void, void (*)(void*)> error(abi::__cxa_allocate_exception(kRoom),
                                               abi::__cxa_free_exception);
  make_error(error.get(), message);
  abi::__cxa_throw(error.release(), type,
                   [](void* thrown) { static_cast<std::exception*>(thrown)->~exception(); });
}

}  // namespace devhal::detail::c10
