// A handler for NumPy's array memory (NEP 49). NumPy calls it with or without the GIL.

#include <atomic>
#include <cstring>
#include <memory>
#include <string>

#include "bindings.h"
#include "devhal/detail/host_heap.h"

namespace devhal::python {

using namespace nb::literals;

namespace {

namespace heap = detail::host_heap;
using heap::kSmallest;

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
constexpr std::size_t kGetHandler = 305;
constexpr std::size_t kDefaultHandler = 306;

const Handler* numpys = nullptr;
std::atomic<bool> pool_is_default{false};

/// One `numpy_allocator` block. Only the task that entered it can take its handler away, so a block
/// that is left from elsewhere ends by making the handler pass requests on to NumPy's own.
struct HandlerBlock {
  Handler handler;
  const HandlerBlock* outer = nullptr;
  nb::object outer_capsule = {};  ///< Keeps `outer` alive.
  std::atomic<bool> ended{false};
};

/// `context` is a handler's: its block, or null for the default handler.
bool uses_pool(const void* context) {
  const auto* block = static_cast<const HandlerBlock*>(context);
  while (block != nullptr && block->ended) block = block->outer;
  return block != nullptr || pool_is_default;
}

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

void* allocate(void* context, std::size_t bytes) {
  if (bytes < kSmallest || !uses_pool(context)) return numpys->malloc(numpys->context, bytes);
  return or_null([=] { return heap::allocate(bytes); });
}

void* allocate_zeroed(void* context, std::size_t count, std::size_t width) {
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(count, width, &bytes)) return nullptr;
  if (bytes < kSmallest || !uses_pool(context))
    return numpys->calloc(numpys->context, count, width);
  return or_null([=] { return heap::allocate_zeroed(bytes); });
}

void* resize(void* context, void* data, std::size_t bytes) {
  return or_null([=]() -> void* {
    if (void* resized = heap::resize(data, bytes == 0 ? 1 : bytes)) return resized;
    if (bytes < kSmallest || !uses_pool(context)) {
      return numpys->realloc(numpys->context, data, bytes);
    }
    // NumPy's array moves to the pool. Its size is unknown, so it is first given a known one.
    void* const moved = heap::allocate(bytes);
    void* const old = numpys->realloc(numpys->context, data, bytes);
    if (old == nullptr) {
      heap::free(moved);
      return nullptr;
    }
    std::memcpy(moved, old, bytes);
    numpys->free(numpys->context, old, bytes);
    return moved;
  });
}

void release(void* /*context*/, void* data, std::size_t bytes) {
  if (!heap::may_hold(data) || !heap::free(data)) numpys->free(numpys->context, data, bytes);
}

Handler ours{"devhal", 1, nullptr, allocate, allocate_zeroed, resize, release};

void* contents(nb::handle capsule, const char* name) {
  void* pointer = PyCapsule_GetPointer(capsule.ptr(), name);
  if (pointer == nullptr) throw nb::python_error();
  return pointer;
}

void** numpy_api() {
  static void** api = nullptr;  // A block may end when Python can import no more.
  if (api == nullptr) {
    const nb::object module = nb::module_::import_("numpy._core._multiarray_umath");
    api = static_cast<void**>(contents(module.attr("_ARRAY_API"), nullptr));
  }
  return api;
}

/// The capsule that serves every thread and task which has chosen no handler.
nb::handle default_capsule() {
  PyObject* const capsule = *static_cast<PyObject**>(numpy_api()[kDefaultHandler]);
  if (numpys == nullptr) numpys = static_cast<const Handler*>(contents(capsule, kCapsuleName));
  return capsule;
}

/// Null if the handler is not a block's.
HandlerBlock* block_of(nb::handle capsule) {
  const auto* handler = static_cast<const Handler*>(contents(capsule, kCapsuleName));
  return handler->malloc == allocate ? static_cast<HandlerBlock*>(handler->context) : nullptr;
}

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::object current_handler() {
  return checked(reinterpret_cast<PyObject* (*)()>(numpy_api()[kGetHandler])());
}

void set_handler(nb::handle capsule) {
  checked(reinterpret_cast<PyObject* (*)(PyObject*)>(numpy_api()[kSetHandler])(capsule.ptr()));
}

nb::object begin_block() {
  default_capsule();
  auto block = std::make_unique<HandlerBlock>(ours);
  block->handler.context = block.get();
  block->outer_capsule = current_handler();
  while ((block->outer = block_of(block->outer_capsule)) != nullptr && block->outer->ended) {
    block->outer_capsule = block->outer->outer_capsule;
  }
  nb::object capsule = checked(
      PyCapsule_New(&block->handler, kCapsuleName, [](PyObject* self) { delete block_of(self); }));
  block.release();  // NOLINT(bugprone-unused-return-value): the capsule owns it.
  set_handler(capsule);
  return capsule;
}

void end_block(nb::handle capsule, bool in_own_task) {
  HandlerBlock* const block = block_of(capsule);
  if (block == nullptr) throw nb::value_error("numpy_allocator: this is not a block's handler");
  if (in_own_task && current_handler().is(capsule)) return set_handler(block->outer_capsule);
  block->ended = true;
  if (!uses_pool(block)) std::memcpy(block->handler.name, numpys->name, sizeof numpys->name);
}

/// NumPy keeps the chosen handler in a context variable, which new threads, streams' threads and
/// callbacks from C do not inherit. Changing the default's capsule reaches them all. Arrays that
/// NumPy made earlier are then freed through `release`, which hands them back.
void make_pool_the_default() {
  const nb::handle capsule = default_capsule();
  pool_is_default = true;
  if (PyCapsule_SetPointer(capsule.ptr(), &ours) != 0) throw nb::python_error();
}

}  // namespace

void bind_numpy_allocator(nb::module_& module) {
  module.def("enter_numpy_block", begin_block,
             "Put this task's new NumPy arrays into the pool, and return the block.");
  module.def("leave_numpy_block", end_block, "block"_a, "in_own_task"_a,
             "End a block. If its own task ends it, the tasks that it started keep the pool.");
  module.def("pool_all_numpy_arrays", make_pool_the_default,
             "Put the new NumPy arrays of every thread into the pool, from now on.");
  module.def(
      "start_numpy_trace", [](const nb::bytes& path) { heap::start_trace(path.c_str()); }, "path"_a,
      "Write each allocation and free of an array in the pool to a CSV file.");
  module.def("finish_numpy_trace", heap::finish_trace, "Close that file, if one is open.");
}

}  // namespace devhal::python
