// A host device's pool as a std::pmr::memory_resource, with slabs for small objects.

#include <array>
#include <bit>
#include <list>
#include <map>
#include <mutex>
#include <new>

#include "api/raw_memory.h"
#include "base/lifecycle.h"
#include "base/text.h"
#include "devhal/allocator.h"
#include "devhal/detail/host_heap.h"
#include "pool/block.h"
#include "runtime/blocks.h"
#include "runtime/registry.h"

namespace devhal {

using namespace detail;

namespace {

constexpr std::size_t kSlabBytes = std::size_t{16} << 10;
constexpr std::size_t kStep = 16;
constexpr std::size_t kLargestInSlab = 1024;

class PoolExhausted final : public std::bad_alloc {
 public:
  explicit PoolExhausted(const OutOfMemoryError& cause) : cause_(cause) {}
  const char* what() const noexcept override { return cause_.what(); }

 private:
  OutOfMemoryError cause_;
};

/// The objects of one size. A slab keeps its records apart from its memory, so that a wrong free or
/// a write after one cannot damage them. An empty slab goes back to the pool.
class alignas(kCacheLine) Slabs {
 public:
  /// Null if every slab is full.
  void* take(std::size_t size) {
    const std::lock_guard guard(lock);
    if (with_room_.empty()) return nullptr;
    auto& [start, slab] = *with_room_.begin();
    std::size_t word = 0;
    while (slab.used[word] == UINT64_MAX) ++word;
    const auto bit = static_cast<std::size_t>(std::countr_one(slab.used[word]));
    slab.used[word] |= std::uint64_t{1} << bit;
    void* const object = reinterpret_cast<void*>(start + (64 * word + bit) * size);
    if (++slab.count == kSlabBytes / size) full_.insert(with_room_.extract(with_room_.begin()));
    return object;
  }

  /// Adds a slab, and returns its first object.
  void* add(BlockRef block) {
    const std::uintptr_t start = block.get()->address.flat();
    ByAddress added;  // Before the lock, so that a failure frees the block after the lock.
    added.emplace(start, Slab{std::move(block), 1, {1}});
    const std::lock_guard guard(lock);
    with_room_.merge(added);
    return reinterpret_cast<void*>(start);
  }

  /// False if no live object starts at this address.
  bool give(std::uintptr_t address, std::size_t size) {
    ByAddress::node_type emptied;  // Before the lock, so that it is freed after it.
    const std::lock_guard guard(lock);
    for (ByAddress* slabs : {&with_room_, &full_}) {
      auto entry = slabs->upper_bound(address);
      if (entry == slabs->begin()) continue;
      --entry;
      if (address - entry->first >= kSlabBytes) continue;
      Slab& slab = entry->second;
      const std::size_t offset = address - entry->first;
      const std::uint64_t bit = std::uint64_t{1} << offset / size % 64;
      std::uint64_t& word = slab.used[offset / size / 64];
      if (offset % size != 0 || (word & bit) == 0) return false;
      word &= ~bit;
      if (--slab.count == 0) {
        emptied = slabs->extract(entry);
      } else if (slabs == &full_) {
        with_room_.insert(full_.extract(entry));
      }
      return true;
    }
    return false;
  }

  SpinLock lock;

 private:
  struct Slab {
    BlockRef block;
    std::size_t count;
    std::array<std::uint64_t, kSlabBytes / kStep / 64> used;  ///< A bit for each object.
  };
  using ByAddress = std::map<std::uintptr_t, Slab>;

  ByAddress with_room_;
  ByAddress full_;
};

class PoolResource final : public std::pmr::memory_resource {
 public:
  explicit PoolResource(DeviceState& device) : device_(device) {}

  DeviceState& device() const { return device_; }
  std::array<Slabs, kLargestInSlab / kStep> by_size;

 private:
  /// The size of an object in its slab, or 0 if it gets a block of its own.
  static std::size_t size_in_slab(std::size_t bytes, std::size_t alignment) {
    if (bytes > kLargestInSlab || alignment > host_heap::kAlignment) return 0;
    return align_up(std::max(bytes, kStep), std::max(alignment, kStep));
  }

  BlockRef new_block(std::size_t bytes) const {
    try {
      const Stream& stream = streams_of(device_.compute()).default_stream();
      return detail::allocate(device_, bytes, Internals::state(stream), Readiness::now,
                              Client::unpooled);
    } catch (const OutOfMemoryError& error) {
      throw PoolExhausted(error);
    }
  }

  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    if (const std::size_t size = size_in_slab(bytes, alignment)) {
      Slabs& slabs = by_size[size / kStep - 1];
      void* const object = slabs.take(size);
      return object != nullptr ? object : slabs.add(new_block(kSlabBytes));
    }
    const std::size_t slack = alignment - std::min(alignment, host_heap::kAlignment);
    BlockRef block = new_block(std::max<std::size_t>(std::min(bytes, SIZE_MAX - slack), 1) + slack);
    void* const object = reinterpret_cast<void*>(align_up(block.get()->address.flat(), alignment));
    raw::add(this, object, std::move(block));
    return object;
  }

  void do_deallocate(void* object, std::size_t bytes, std::size_t alignment) override {
    const auto address = reinterpret_cast<std::uintptr_t>(object);
    const std::size_t size = size_in_slab(bytes, alignment);
    if (size != 0 ? by_size[size / kStep - 1].give(address, size)
                  : raw::remove(this, object).get() != nullptr) {
      return;
    }
    throw ValueError(concat("memory_resource: ", hexadecimal(address), " is no live object of ",
                            bytes, " bytes: it was freed already, or came from elsewhere"));
  }

  bool do_is_equal(const std::pmr::memory_resource& other) const noexcept override {
    return this == &other;
  }

  DeviceState& device_;
};

struct Resources {
  void lock() {
    mutex.lock();
    for (PoolResource& resource : all) {
      for (Slabs& slabs : resource.by_size) slabs.lock.lock();
    }
  }
  void unlock() {
    for (PoolResource& resource : all) {
      for (Slabs& slabs : resource.by_size) slabs.lock.unlock();
    }
    mutex.unlock();
  }

  std::mutex mutex;
  std::list<PoolResource> all;
};

/// Never destroyed, so that static containers may end in any order.
Resources& resources() {
  static auto* const state = new Resources;
  return *state;
}

HeldAcrossFork memory_resource_across_fork(resources());

}  // namespace

std::pmr::memory_resource* memory_resource(Device device) {
  if (!device.is_host()) {
    throw ValueError(concat("memory_resource: the host cannot reach the memory of ", device.str(),
                            "; use cpu_pinned, or allocate() with a stream"));
  }
  // Two processes would hand out the same objects of a slab that they had inherited.
  if (device.type() == DeviceType::cpu_shared) {
    throw ValueError("memory_resource: containers cannot live in shared memory; use a Buffer");
  }
  DeviceState& state = open_device(device);
  const std::lock_guard lock(resources().mutex);
  for (PoolResource& resource : resources().all) {
    if (&resource.device() == &state) return &resource;
  }
  return &resources().all.emplace_back(state);
}

}  // namespace devhal
