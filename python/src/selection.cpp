#include "selection.h"

#include <frameobject.h>
#include <opcode.h>

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "devhal/detail/small_vector.h"
#include "graph.h"
#include "interpreter.h"

namespace devhal::python {
namespace {

/// One entry into a `with` block.
struct Block {
  const void* context = nullptr;  ///< Of the task that entered.
  bool ended = false;             ///< For every task.
  std::atomic<bool> left{false};  ///< By the task that entered, at least.
};

struct Choice {
  std::shared_ptr<Block> block;  ///< Null for a stream that was set outside any block.
  Device device;
  std::optional<Stream> stream;
  std::optional<MemPool> pool = {};  ///< If it is set, the other two are no choice.

  bool ended() const { return block && block->ended; }
};

/// Counts the blocks that have ended for every task.
std::uint64_t endings = 0;

/// A task's choices, from the innermost outwards. It never changes, so tasks share its tail.
struct Selection {
  using Pointer = std::shared_ptr<Selection>;

  Selection(Pointer rest, Choice first) : outer(std::move(rest)), choice(std::move(first)) {
    if (outer) streams = outer->streams;
    pool = choice.pool ? this : outer ? outer->pool : nullptr;
    if (!choice.stream) return;
    streams.erase_if([this](const Selection* old) { return old->choice.device == choice.device; });
    streams.push_back(this);
  }
  ~Selection() {  // Without recursion.
    for (Pointer next = std::move(outer); next.use_count() == 1;) next = std::move(next->outer);
  }
  Selection(const Selection&) = delete;
  Selection& operator=(const Selection&) = delete;

  Pointer outer;
  const Choice choice;
  detail::SmallVector<const Selection*, 2> streams;  ///< The innermost choice of each device's.
  const Selection* pool;                             ///< The innermost choice of a MemPool.
  const std::uint64_t pruned_at = outer ? outer->pruned_at : endings;
};

PyObject* variable = nullptr;
/// Spares programs that never select anything the look-up.
std::atomic<bool> ever_selected{false};

const Selection::Pointer& current() noexcept {
  static constinit const Selection::Pointer none;
  PyObject* capsule = nullptr;
  if (!ever_selected.load(std::memory_order_relaxed) || !holds_gil() ||
      PyContextVar_Get(variable, nullptr, &capsule) != 0 || capsule == nullptr) {
    return none;
  }
  const void* selection = PyCapsule_GetPointer(capsule, nullptr);
  Py_DECREF(capsule);  // The context keeps it.
  return *static_cast<const Selection::Pointer*>(selection);
}

void set_current(Selection::Pointer selection) {
  const Interlude collector_may_run;
  auto owned = std::make_unique<Selection::Pointer>(std::move(selection));
  const nb::object capsule = nb::steal(PyCapsule_New(owned.get(), nullptr, [](PyObject* self) {
    delete static_cast<Selection::Pointer*>(PyCapsule_GetPointer(self, nullptr));
  }));
  if (!capsule) throw nb::python_error();
  owned.release();  // NOLINT(bugprone-unused-return-value): the capsule owns it.
  ever_selected = true;
  if (!nb::steal(PyContextVar_Set(variable, capsule.ptr()))) throw nb::python_error();
}

/// The innermost choice from `selection` outwards that is in effect and passes a test, or null.
template <class Test>
const Selection* find(const Selection* selection, Test test) {
  while (selection != nullptr && (selection->choice.ended() || !test(selection->choice))) {
    selection = selection->outer.get();
  }
  return selection;
}

const Selection* find_block(const Block& block) {
  return find(current().get(), [&](const Choice& choice) { return choice.block.get() == &block; });
}

const Selection* find_stream(Device device) {
  if (const Selection* selection = current().get()) {
    for (const Selection* innermost : selection->streams) {
      if (innermost->choice.device != device) continue;
      return find(innermost,
                  [&](const Choice& choice) { return choice.stream && choice.device == device; });
    }
  }
  return nullptr;
}

/// The task's choices inside `old`, on top of `base`. Those that have ended are left out.
Selection::Pointer replace(const Selection* old, Selection::Pointer base) {
  std::vector<const Choice*> inner;
  for (const Selection* each = current().get(); each != old; each = each->outer.get()) {
    if (!each->choice.ended()) inner.push_back(&each->choice);
  }
  for (; !inner.empty(); inner.pop_back()) {
    base = std::make_shared<Selection>(std::move(base), *inner.back());
  }
  return base;
}

/// The blocks that have not been left: by their owner, the frame or else the task that entered
/// them, and their age.
using OpenBlocks =
    std::map<std::tuple<std::uintptr_t, std::uintptr_t, std::uint64_t>, std::shared_ptr<Block>>;
OpenBlocks& open_blocks() {
  static auto* const blocks = new OpenBlocks;
  return *blocks;
}

const void* running_context() { return PyThreadState_Get()->context; }

const void* running_frame() {
  const Interlude collector_may_run;
  return PyEval_GetFrame();
}

/// Whether the running frame will leave the block that it is entering: it is a `with` statement's,
/// or a generator's. Such a frame outlives the block, and may move between tasks.
bool frame_will_leave() {
  const Interlude collector_may_run;
  PyFrameObject* const frame = PyEval_GetFrame();
  if (frame == nullptr) return false;
  const nb::object owner = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  auto* const code = reinterpret_cast<PyCodeObject*>(owner.ptr());
  if ((code->co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR)) != 0) return true;
#if PY_VERSION_HEX < 0x030B0000
  return PyBytes_AS_STRING(code->co_code)[2 * frame->f_lasti] == static_cast<char>(SETUP_WITH);
#else
  const nb::object bytes = nb::steal(PyCode_GetCode(code));
  if (!bytes) throw nb::python_error();
  const char* const instruction = PyBytes_AS_STRING(bytes.ptr()) + PyFrame_GetLasti(frame);
#if PY_VERSION_HEX < 0x030E0000
  return instruction[0] == static_cast<char>(BEFORE_WITH);
#else
  return instruction[-2] == static_cast<char>(LOAD_SPECIAL);
#endif
#endif
}

std::uintptr_t number_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

/// The owner's block that an `__exit__` from here ends, or null.
std::shared_ptr<Block> take_open_block(std::uintptr_t owner) {
  OpenBlocks& blocks = open_blocks();
  for (const void* place : {running_frame(), running_context()}) {
    auto latest = blocks.upper_bound({owner, number_of(place), UINT64_MAX});
    if (latest != blocks.lower_bound({owner, number_of(place), 0})) {
      return blocks.extract(--latest).mapped();
    }
  }
  // It was entered by hand or by an ExitStack, somewhere else.
  const auto rank = [](const OpenBlocks::value_type& entry) {
    const auto& [key, block] = entry;
    const bool by_hand = std::get<1>(key) == number_of(block->context);
    return std::tuple(by_hand, block->context == running_context(), find_block(*block) != nullptr,
                      std::get<2>(key));
  };
  const auto last = blocks.lower_bound({owner + 1, 0, 0});
  const auto best = std::ranges::max_element(blocks.lower_bound({owner, 0, 0}), last, {}, rank);
  return best != last ? blocks.extract(best).mapped() : nullptr;
}

/// The MemPools of the blocks that this thread has entered, by task and inwards. The context
/// variable cannot be read without the GIL, which other libraries release before they allocate.
struct EnteredPools {
  void drop_left(std::map<std::uintptr_t, std::vector<Choice>>::iterator task) {
    std::erase_if(task->second, [](const Choice& choice) { return choice.block->left.load(); });
    if (task->second.empty()) by_task.erase(task);
  }

  std::map<std::uintptr_t, std::vector<Choice>> by_task;
  std::uint64_t pruned_at = endings;
};
/// Null while it would be empty, so that a thread's end has nothing to destroy.
constinit thread_local EnteredPools* entered_pools = nullptr;

void forget_left_pools(const Block& block) {
  if (entered_pools == nullptr) return;
  auto& tasks = entered_pools->by_task;
  if (std::exchange(entered_pools->pruned_at, endings) != endings) {  // Some were left elsewhere.
    for (auto task = tasks.begin(); task != tasks.end();) entered_pools->drop_left(task++);
  } else if (const auto own = tasks.find(number_of(block.context)); own != tasks.end()) {
    entered_pools->drop_left(own);
  }
  if (tasks.empty()) delete std::exchange(entered_pools, nullptr);
}

void enter(nb::handle owner, const Choice& choice) {
  static std::uint64_t entries = 0;
  const bool stale = current() && current()->pruned_at != endings && !Interlude::is_on();
  set_current(std::make_shared<Selection>(stale ? replace(nullptr, nullptr) : current(), choice));
  choice.block->context = running_context();
  const void* const place = frame_will_leave() ? running_frame() : running_context();
  open_blocks().try_emplace({number_of(owner.ptr()), number_of(place), ++entries}, choice.block);
}

}  // namespace

void make_selection_variable() {
  variable = PyContextVar_New("devhal.selection", nullptr);
  if (variable == nullptr) throw nb::python_error();
}

const Device* selected_device() noexcept {
  const Selection* found = find(current().get(), [](const Choice& choice) {
    return choice.block != nullptr && !choice.pool;
  });
  return found != nullptr ? &found->choice.device : nullptr;
}

const Stream* selected_stream(const Device& device) noexcept {
  const Selection* found = find_stream(device);
  return found != nullptr && found->choice.stream ? &*found->choice.stream : nullptr;
}

const MemPool* selected_mem_pool(bool foreign) noexcept {
  const Choice* found = nullptr;
  if (!foreign && holds_gil()) {
    const Selection* const innermost = current() ? current()->pool : nullptr;
    const Selection* const own =
        find(innermost, [](const Choice& choice) { return choice.pool.has_value(); });
    if (own != nullptr) found = &own->choice;
  } else if (entered_pools != nullptr) {
    const auto task = entered_pools->by_task.find(running_task());
    if (task == entered_pools->by_task.end()) return nullptr;
    for (const Choice& choice : task->second) found = choice.block->left ? found : &choice;
  }
  return found != nullptr && found->pool ? &*found->pool : nullptr;
}

void select_stream(const Stream& stream) {
  const Selection* old = find_stream(stream.device());
  const Choice choice{old != nullptr ? old->choice.block : nullptr, stream.device(), stream};
  set_current(
      replace(old, std::make_shared<Selection>(old != nullptr ? old->outer : nullptr, choice)));
}

void enter_block(nb::handle owner, Device device, const Stream* stream) {
  enter(owner, {std::make_shared<Block>(), device,
                stream != nullptr ? std::optional(*stream) : std::nullopt});
}

void enter_block(nb::handle owner, const MemPool& pool) {
  const Choice choice{std::make_shared<Block>(), {}, {}, pool};
  enter(owner, choice);
  forget_left_pools(*choice.block);
  if (entered_pools == nullptr) entered_pools = new EnteredPools;
  entered_pools->by_task[number_of(choice.block->context)].push_back(choice);
}

void leave_block(nb::handle owner, const nb::args& /*exception*/) {
  const auto block = take_open_block(number_of(owner.ptr()));
  if (!block) return;
  block->left = true;
  const bool in_own_task = block->context == running_context() && !Interlude::is_on();
  if (const Selection* own = in_own_task ? find_block(*block) : nullptr) {
    set_current(replace(own, own->outer));
  } else {
    block->ended = true;
    ++endings;
  }
  forget_left_pools(*block);
}

}  // namespace devhal::python
