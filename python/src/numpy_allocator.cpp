// A handler for NumPy's array memory (NEP 49). NumPy calls it with or without the GIL.

#include <cstring>
#include <string>

#include "bindings.h"
#include "devhal/detail/host_heap.h"

namespace devhal::python {
namespace {

namespace heap = detail::host_heap;

/// PyDataMem_Handler, version 1.
struct Handler {
  char name[127];
  std::uint8_t version;
  void* context;
  void* (*malloc)(void* context, std::size_t bytes);
  void* (*calloc)(void* context, std::size_t count, std::size_t width);
  void* (*realloc)(void* context, void* data, std::size_t bytes);
  void (*free)(void* context, void* data, std::size_t bytes);
};

constexpr const char* kCapsuleName = "mem_handler";
// Places in NumPy's table of C functions, which are part of its ABI.
constexpr std::size_t kSetHandler = 304;
constexpr std::size_t kDefaultHandler = 306;

/// Smaller arrays stay in NumPy's own cache. In the pool, each would take 512 bytes and a record.
constexpr std::size_t kSmallest = 1024;
const Handler* numpys = nullptr;

/// NumPy raises MemoryError for a null.
template <class Step>
void* or_null(Step step) noexcept {
  try {
    return step();
  } catch (const nb::python_error&) {
    PyErr_SetInterrupt();  // Ctrl-C ended a wait for memory.
    return nullptr;
  } catch (...) {
    return nullptr;
  }
}

bool may_be_ours(const void* data) {
  return reinterpret_cast<std::uintptr_t>(data) % heap::kAlignment == 0;
}

void* allocate(void* /*context*/, std::size_t bytes) {
  if (bytes < kSmallest) return numpys->malloc(numpys->context, bytes);
  return or_null([=] { return heap::allocate(bytes); });
}

void* allocate_zeroed(void* /*context*/, std::size_t count, std::size_t width) {
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(count, width, &bytes)) return nullptr;
  if (bytes < kSmallest) return numpys->calloc(numpys->context, count, width);
  return or_null([=] { return heap::allocate_zeroed(bytes); });
}

void* resize(void* /*context*/, void* data, std::size_t bytes) {
  return or_null([=]() -> void* {
    if (void* resized = heap::resize(data, bytes == 0 ? 1 : bytes)) return resized;
    if (bytes < kSmallest) return numpys->realloc(numpys->context, data, bytes);
    // A small array moves to the pool. Its size is unknown, so it is first given a known one.
    void* const moved = heap::allocate(bytes);
    void* const small = numpys->realloc(numpys->context, data, kSmallest);
    if (small == nullptr) {
      heap::free(moved);
      return nullptr;
    }
    std::memcpy(moved, small, kSmallest);
    numpys->free(numpys->context, small, kSmallest);
    return moved;
  });
}

void release(void* /*context*/, void* data, std::size_t bytes) {
  if (!may_be_ours(data) || !heap::free(data)) numpys->free(numpys->context, data, bytes);
}

Handler ours{"devhal", 1, nullptr, allocate, allocate_zeroed, resize, release};

void* contents(nb::handle capsule, const char* name) {
  void* pointer = PyCapsule_GetPointer(capsule.ptr(), name);
  if (pointer == nullptr) throw nb::python_error();
  return pointer;
}

void** numpy_api() {
  const nb::object table = nb::module_::import_("numpy._core._multiarray_umath").attr("_ARRAY_API");
  return static_cast<void**>(contents(table, nullptr));
}

nb::capsule numpy_handler() {
  PyObject* const standard = *static_cast<PyObject**>(numpy_api()[kDefaultHandler]);
  numpys = static_cast<const Handler*>(contents(standard, kCapsuleName));
  return {&ours, kCapsuleName};
}

nb::object set_numpy_handler(nb::handle handler) {
  contents(handler, kCapsuleName);
  const auto set = reinterpret_cast<PyObject* (*)(PyObject*)>(numpy_api()[kSetHandler]);
  PyObject* const previous = set(handler.ptr());
  if (previous == nullptr) throw nb::python_error();
  return nb::steal(previous);
}

}  // namespace

void bind_numpy_allocator(nb::module_& module) {
  module.def("numpy_handler", []() -> nb::object { return numpy_handler(); });
  module.def("set_numpy_handler", set_numpy_handler);
  module.def("start_numpy_trace", [](const nb::bytes& path) { heap::start_trace(path.c_str()); });
  module.def("finish_numpy_trace", heap::finish_trace);
}

}  // namespace devhal::python
