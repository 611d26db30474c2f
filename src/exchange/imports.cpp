#include "exchange/imports.h"

#include <list>
#include <map>
#include <mutex>
#include <vector>

#include "base/lifecycle.h"
#include "core/observer.h"
#include "runtime/blocks.h"
#include "runtime/exports.h"
#include "runtime/fork.h"
#include "stream/backlog.h"
#include "stream/poison.h"

namespace devhal::detail {
namespace {

/// How many imports cover a byte.
struct Cover {
  std::uint32_t all = 0;
  std::uint32_t live = 0;  ///< Those that still have references.

  friend bool operator==(const Cover&, const Cover&) = default;
};

struct Import;

/// The imports of one handle, which share this record's history and poison.
struct Space : Allocation {
  std::size_t imports = 0;
  RangeMap<Cover> covers;  ///< Of the indexed imports.
  /// The last import that the backlog has counted each byte for, so that none counts twice.
  RangeMap<const Import*> counted;
};

struct Import : Allocation {
  Use use() { return make_use(this, 0, bytes, Access::write); }
  Space& space() { return static_cast<Space&>(*address_space); }

  std::shared_ptr<void> array;
  bool live = true;
  bool indexed = false;
  std::list<Import>::iterator self;
};

class ImportOwner final : public DeviceOwner {
 public:
  using DeviceOwner::DeviceOwner;
  using Spaces = std::map<std::uintptr_t, Space>;

  void drop(Allocation& block) noexcept override;

  Space& enter(std::uintptr_t handle) {
    if (!spare_.empty() && !spaces.contains(handle)) {
      spare_.back().key() = handle;
      spaces.insert(std::move(spare_.back()));
      spare_.pop_back();
    }
    Space& space = spaces[handle];
    // Queued work may be reading these.
    if (space.owner == nullptr) space.owner = this;
    if (space.address.handle != handle) space.address.handle = handle;
    ++space.imports;
    return space;
  }

  /// A record is never deleted, so that of a handle which is gone serves the next one.
  void leave(Space& space) {
    if (--space.imports != 0 || space.address.handle == 0) return;
    ++space.generation;
    spare_.push_back(spaces.extract(space.address.handle));
  }

  Spaces spaces;

 private:
  std::vector<Spaces::node_type> spare_;
};

struct Imports {
  /// Only poison and observers need to know which bytes are covered, so others pay nothing for it.
  void index_all() {
    for (Import& import : unindexed) {
      import.space().covers.update(import.use().range, [&](ByteRange /*bytes*/, Cover& cover) {
        ++cover.all;
        cover.live += import.live ? 1 : 0;
      });
      import.indexed = true;
    }
    indexed.splice(indexed.end(), unindexed);
  }

  std::mutex mutex;
  std::map<DeviceState*, ImportOwner> owners;
  std::list<Import> indexed;
  std::list<Import> unindexed;
};

Imports& imports() {
  static auto* const state = new Imports;
  return *state;
}

HeldAcrossFork imports_across_fork(imports().mutex, LockRank::owners, [] {
  for (auto& [device, owner] : imports().owners) {
    for (auto& [handle, space] : owner.spaces) {
      poison_unfinished_writes(space);
      space.counted.clear();
    }
  }
});

/// Takes an import out of one count, and visits the bytes for which that becomes 0.
template <class Visit>
void uncover(Import& import, std::uint32_t Cover::* count, Visit visit) {
  if (!import.indexed) return;
  Use gap = import.use();
  import.space().covers.update(gap.range, [&](ByteRange bytes, Cover& cover) {
    gap.range = bytes;
    if (--(cover.*count) == 0) visit(gap);
  });
}

/// An array may hold a tensor over another import, and so on to any depth. So only a thread's
/// outermost call drops arrays, one after another.
void destroy(Import& import) {
  static thread_local std::list<Import>* doomed = nullptr;
  Imports& state = imports();
  std::list<Import> own;
  {
    const std::lock_guard lock(state.mutex);
    // The addresses will serve other data. Bytes that another import covers keep their poison.
    if (any_poison()) state.index_all();
    uncover(import, &Cover::all, [](const Use& gap) { set_poison({&gap, 1}, nullptr); });
    import.space().counted.update(import.use().range, [&](ByteRange /*bytes*/, const Import*& by) {
      if (by == &import) by = nullptr;
    });
    own.splice(own.end(), import.indexed ? state.indexed : state.unindexed, import.self);
    static_cast<ImportOwner*>(import.owner)->leave(import.space());
  }
  if (doomed != nullptr) return doomed->splice(doomed->end(), own);
  doomed = &own;
  for (; !own.empty(); own.pop_front()) own.front().array.reset();
  doomed = nullptr;
}

/// The bytes of a dropped import that the backlog does not count yet.
std::size_t count_for_backlog(Import& import) {
  std::size_t total = 0;
  const std::lock_guard lock(imports().mutex);
  import.space().counted.update(import.use().range, [&](ByteRange bytes, const Import*& by) {
    if (std::exchange(by, &import) == nullptr) total += bytes.end - bytes.begin;
  });
  return total;
}

void ImportOwner::drop(Allocation& block) noexcept {
  if (!drop_reference(block)) return;
  if (block.exported) forget_export(block);
  auto& import = static_cast<Import&>(block);
  try {
    {
      // Observers hear of it now, since the time of the array's end depends on queued work.
      const std::lock_guard lock(imports().mutex);
      if (observed()) imports().index_all();
      import.live = false;
      uncover(import, &Cover::live,
              [](const Use& gap) { notify(&Observer::addresses_released, gap); });
    }
    const Clock last_uses = conflicts_of(import.use());
    if (std::ranges::all_of(last_uses, &Point::poll)) return destroy(import);
    when_complete(last_uses, count_for_backlog(import), [&import] { destroy(import); });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the array is kept for longer.
  }
}

}  // namespace

BlockRef import_block(DeviceState& device, Address address, std::size_t bytes,
                      std::shared_ptr<void> owner) {
  Imports& state = imports();
  const std::lock_guard lock(state.mutex);
  ImportOwner& table = state.owners.try_emplace(&device, device).first->second;
  Space& space = table.enter(address.handle);
  Import& import = state.unindexed.emplace_front();
  import.self = state.unindexed.begin();
  import.address = address;
  import.bytes = bytes;
  import.owner = &table;
  import.references = 1;
  import.address_space = &space;
  import.array = std::move(owner);
  return BlockRef(&import);
}

}  // namespace devhal::detail
