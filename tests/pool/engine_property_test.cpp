// Random programs of ordinary blocks, sub-pools and reservations. The reference only remembers
// which bytes must have memory, and which work still uses them.

#include <gtest/gtest.h>

#include <array>
#include <list>
#include <random>

#include "drivers/cpu/memory/host_memory.h"
#include "pool/reservation.h"
#include "pool/sleep.h"
#include "pool/sub_pool.h"
#include "pool/watched_memory.h"
#include "support/manual_timeline.h"
#include "tools/replay/simulated_memory.h"

namespace devhal::detail {
namespace {

using testing::ManualTimeline;
using testing::WatchedMemory;

constexpr std::size_t kMiB = std::size_t{1} << 20;
constexpr std::size_t kLimit = 96 * kMiB;

class Engine {
 public:
  Engine(WatchedMemory& memory, unsigned seed, std::size_t scale = 1)
      : memory_(memory),
        scale_(scale),
        pool_("test:0", memory, {.memory_limit = scale * kLimit}),
        random_(seed) {
    for (const std::size_t limit : {SIZE_MAX, SIZE_MAX, scale * 20 * kMiB}) {
      groups_.push_back(new SubPool{
          pool_.state(), std::make_shared<Budget>(std::make_shared<std::string>("group"), limit),
          nullptr});
    }
    memory.on_loss = [this](std::uintptr_t address, std::size_t bytes) {
      const ByteRange lost{address, address + bytes};
      for (const Tensor& tensor : tensors_) {
        for (const ByteRange needed : needs_of(tensor)) EXPECT_FALSE(needed.overlaps(lost));
      }
      for (const auto& [used, point] : uses_) EXPECT_TRUE(point.complete() || !used.overlaps(lost));
    };
  }
  ~Engine() {
    memory_.on_loss = [](std::uintptr_t, std::size_t) {};
  }

  void run(int steps) {
    for (int step = 0; step < steps && !::testing::Test::HasFailure(); ++step) {
      const bool injected_before = injected();
      try {
        take_step();
      } catch (const DeviceError& error) {
        ++refusals;
        EXPECT_TRUE(injected() != injected_before || !must_succeed_) << error.what();
      }
      check();
    }
    while (!tensors_.empty()) drop(tensors_.begin());
    for (SubPool* group : groups_) close(group);
    for (ManualTimeline& stream : streams_) stream.complete_all();
    pool_.empty_cache();
    pool_.validate();
    EXPECT_EQ(memory_.held(), 0U);
  }

  int refusals = 0;
  int wakes = 0;

 private:
  struct Tensor {
    Allocation* block;
    SubPool* group;
    RangeMap<bool> committed = {};
  };
  using Tensors = std::list<Tensor>;

  std::size_t pick(std::size_t choices) { return random_() % choices; }
  bool injected() const { return memory_.fallible_calls > memory_.failing_call; }
  static bool is_asleep(const SubPool* group) { return group != nullptr && group->budget->asleep; }

  void take_step() {
    must_succeed_ = false;
    const std::size_t dice = pick(100);
    if (dice < 25 || tensors_.empty()) return make();
    const auto tensor = std::next(tensors_.begin(), static_cast<long>(pick(tensors_.size())));
    if (dice < 45) return drop(tensor);
    if (dice < 60) return use(*tensor);
    if (dice < 82) return resize(*tensor);
    if (dice < 92) return streams_[pick(streams_.size())].complete_all();
    if (dice < 93) return pool_.empty_cache();
    if (dice < 94) return pool_.spread();
    SubPool& group = *groups_[pick(groups_.size())];
    is_asleep(&group) ? wake(group) : sleep(group);
  }

  void make() {
    constexpr std::array<std::size_t, 4> kScales{1500, 600'000, 5 * kMiB, 20 * kMiB};
    SubPool* const group = pick(4) == 0 ? nullptr : groups_[pick(groups_.size())];
    const std::size_t bytes = 1 + pick(scale_ * kScales[pick(kScales.size())]);
    Timeline* const stream = &streams_[pick(streams_.size())];
    const bool grows = pick(3) == 0;
    must_succeed_ = grows ? !is_asleep(group) : must_fit(group, bytes + memory_.traits().padding);
    Allocation* const block =
        grows ? reserve(pool_.state(), (1 + pick(2)) * 12 * kMiB + 5, group, stream, true)
        : group != nullptr ? allocate_in(*group, bytes, stream, Readiness::in_order, false)
                           : pool_.allocate(bytes, stream, Readiness::in_order);
    const ByteRange own{block->address.flat(), block->address.flat() + block->bytes};
    for (const Tensor& other : tensors_) {
      ASSERT_FALSE(own.overlaps(
          {other.block->address.flat(), other.block->address.flat() + other.block->bytes}));
    }
    const Clock inherited = block->history.pending();
    std::erase_if(uses_, [](const auto& use) { return use.second.complete(); });
    for (const auto& [used, point] : uses_)
      EXPECT_TRUE(!used.overlaps(own) || inherited.covers(point));
    Tensor& tensor = tensors_.emplace_back(block, group);
    if (!grows) tensor.committed.assign({0, bytes}, true);
  }

  void drop(Tensors::iterator tensor) {
    Allocation* const block = tensor->block;
    tensors_.erase(tensor);
    const std::size_t calls = memory_.calls;
    block->may_lack_memory ? free_special(*block) : pool_.free(block);
    EXPECT_EQ(memory_.calls, calls);
  }

  void use(const Tensor& tensor) {
    if (is_asleep(tensor.group)) return;
    const Point point = streams_[pick(streams_.size())].submit();
    const std::uintptr_t base = tensor.block->address.flat();
    tensor.committed.visit(some_bytes_of(tensor), [&](ByteRange bytes, bool) {
      tensor.block->history.record(point, bytes, Access::read);
      uses_.push_back({{base + bytes.begin, base + bytes.end}, point});
    });
  }

  ByteRange some_bytes_of(const Tensor& tensor) {
    if (pick(4) == 0) return {0, tensor.block->bytes};
    // The ends of pages are where the faults would be.
    const std::size_t end = 1 + pick(tensor.block->bytes);
    return {pick(end), pick(2) == 0 ? end : std::min(align_up(end, 2 * kMiB), tensor.block->bytes)};
  }

  void resize(Tensor& tensor) {
    if (tensor.block->reservation == nullptr) return;
    const ByteRange bytes = some_bytes_of(tensor);
    if (pick(3) != 0) {
      must_succeed_ =
          must_fit(tensor.group, bytes.end - bytes.begin + 2 * memory_.traits().page_size);
      commit(*tensor.block, bytes);
      return tensor.committed.assign(bytes, true);
    }
    must_succeed_ = !is_asleep(tensor.group);
    decommit(*tensor.block, bytes);
    tensor.committed.assign(bytes, false);
  }

  void sleep(SubPool& group) {
    must_succeed_ = true;
    group.budget->asleep = true;
    for (const Point& point : freeze(group)) point.timeline->await(point.seq);
    drop_one_of(group);
    vacate(group);
    thaw(group, false);
  }

  void wake(SubPool& group) {
    group.budget->asleep = false;
    must_succeed_ = must_fit(nullptr, 0);
    group.budget->asleep = true;
    try {
      refill(group);
    } catch (const DeviceError&) {
      thaw(group, false);
      throw;
    }
    drop_one_of(group);
    thaw(group, true);
    group.budget->asleep = false;
    ++wakes;
  }

  /// As another thread might, while the group is frozen.
  void drop_one_of(const SubPool& group) {
    const auto tensor = std::ranges::find(tensors_, &group, &Tensor::group);
    if (tensor != tensors_.end() && pick(3) == 0) drop(tensor);
  }

  /// The addresses that must have memory.
  std::vector<ByteRange> needs_of(const Tensor& tensor) const {
    std::vector<ByteRange> needs;
    const std::uintptr_t base = tensor.block->address.flat();
    if (is_asleep(tensor.group)) return needs;
    tensor.committed.visit(kAllBytes, [&](ByteRange bytes, bool) {
      needs.push_back({base + bytes.begin, base + bytes.end + memory_.traits().padding});
    });
    return needs;
  }

  void add_pages(ByteRange bytes, std::set<std::size_t>& pages) const {
    const std::size_t page = memory_.traits().page_size;
    for (std::size_t at = bytes.begin / page; at <= (bytes.end - 1) / page; ++at) pages.insert(at);
  }

  /// The pool's promise: whatever fits beside the pages that live blocks touch.
  bool must_fit(const SubPool* group, std::size_t bytes) const {
    if (injected() || is_asleep(group) || (group != nullptr && group->budget->limit != SIZE_MAX))
      return false;
    std::set<std::size_t> pages;
    for (const Tensor& tensor : tensors_) {
      for (const ByteRange needed : needs_of(tensor)) add_pages(needed, pages);
      // A small one may lodge, and then keeps its page while it sleeps.
      const std::uintptr_t base = tensor.block->address.flat();
      if (tensor.block->bytes < kMiB) add_pages({base, base + tensor.block->bytes + 512}, pages);
    }
    return pages.size() * memory_.traits().page_size + bytes <= scale_ * kLimit;
  }

  void check() {
    pool_.validate();
    std::map<const SubPool*, std::size_t> allocated;
    std::size_t total = 0;
    for (const Tensor& tensor : tensors_) {
      std::set<std::size_t> pages;
      for (const ByteRange needed : needs_of(tensor)) {
        EXPECT_TRUE(memory_.backs(needed.begin, needed.end - needed.begin));
        add_pages(needed, pages);
      }
      const std::size_t charge = tensor.block->reservation != nullptr
                                     ? pages.size() * memory_.traits().page_size
                                 : pages.empty() ? 0
                                                 : align_up(tensor.block->bytes, 512);
      allocated[tensor.group] += charge;
      total += charge;
    }
    for (const SubPool* group : groups_) {
      EXPECT_EQ(group->budget->allocated(), allocated[group]);
      EXPECT_LE(group->budget->peak(), group->budget->limit);
    }
    if (pick(4) != 0) return;  // Not always, as it tidies the pool.
    const MemoryStats stats = pool_.stats();
    EXPECT_EQ(stats.allocated, total);
    EXPECT_EQ(stats.reserved, memory_.held());
    EXPECT_LE(stats.allocated + stats.pending, stats.reserved);
    EXPECT_LE(stats.peak_reserved, scale_ * kLimit);
  }

  WatchedMemory& memory_;
  std::size_t scale_;
  std::array<ManualTimeline, 3> streams_;
  Pool pool_;
  std::mt19937_64 random_;
  std::vector<SubPool*> groups_;
  Tensors tensors_;
  std::vector<std::pair<ByteRange, Point>> uses_;
  bool must_succeed_ = false;
};

TEST(PoolProperty, GrowthAndSleepAgreeWithTheReference) {
  int refusals = 0;
  int wakes = 0;
  for (unsigned seed = 0; seed < 24 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const bool costly = seed % 4 == 3;
    WatchedMemory memory(make_simulated_memory({.page_size = (seed % 3 == 2 ? 4 : 2) * kMiB,
                                                .padding = seed % 2 * std::size_t{32},
                                                .costly_pages = costly,
                                                .knows_free = costly},
                                               1024 * kMiB, true));
    Engine engine(memory, seed, costly ? 4 : 1);
    engine.run(800);
    refusals += engine.refusals;
    wakes += engine.wakes;
  }
  EXPECT_GT(refusals, 0);
  EXPECT_GT(wakes, 0);
}

TEST(PoolProperty, GrowthAndSleepWorkOnRealPages) {
  WatchedMemory memory(cpu::make_host_memory());
  Engine(memory, 1).run(1000);
  EXPECT_GT(memory.moved_bytes, kLimit);
}

TEST(PoolProperty, ACommitOrAWakeChangesNothingWhenAnyOneDriverCallFails) {
  for (const auto failure : {WatchedMemory::Failure::refusal, WatchedMemory::Failure::exception}) {
    std::size_t call = 0;
    for (bool reached = true; reached && !HasFailure(); ++call) {
      SCOPED_TRACE(call);
      WatchedMemory memory(make_simulated_memory({}, 1024 * kMiB, true));
      memory.failing_call = call;
      memory.failure = failure;
      Engine(memory, 5).run(200);
      reached = memory.fallible_calls > call;
    }
    EXPECT_GT(call, 30U);
  }
}

}  // namespace
}  // namespace devhal::detail
