#include "graph/builder.h"

#include <algorithm>

#include "base/text.h"
#include "graph/packing.h"
#include "pool/block.h"
#include "pool/presence.h"
#include "runtime/blocks.h"
#include "runtime/mem_pool.h"
#include "runtime/selection.h"

namespace devhal::detail {
namespace {

/// The caller's own reference keeps the block alive meanwhile.
BlockRef another_reference(Allocation& block) {
  block.references.fetch_add(1, std::memory_order_relaxed);
  return BlockRef(&block);
}

BlockRef allocate_block(DeviceState& device, std::size_t bytes, MemPoolState* pool) {
  try {
    bytes = std::max<std::size_t>(bytes, 1);
    StreamState& stream = selected_state(device);
    return pool == nullptr ? allocate(device, bytes, stream, Readiness::in_order)
                           : allocate_in(&pool->part_on(device).sub_pool, device, bytes, stream,
                                         Readiness::in_order, false);
  } catch (const OutOfMemoryError& error) {
    throw OutOfMemoryError(concat("Graph: the block for its temporaries does not fit beside the ",
                                  "tensors that are still held: ", error.what()));
  }
}

/// Some uses of one step, each with its new address.
using Moves = std::vector<std::pair<Use, Address>>;

/// The blocks of a step were all live when it was captured, so an address lies in only one.
Address after(const Moves& moves, Address address) {
  for (const auto& [use, to] : moves) {
    const Address from = use.address();
    const std::size_t within = address.offset - from.offset;
    if (address.handle == from.handle && within < use.bytes()) return to + within;
  }
  return address;
}

}  // namespace

void GraphBuilder::add(StreamState& stream, const char* name, WorkKind kind, Uses uses,
                       std::unique_ptr<Step> step) {
  if (captured_.device != nullptr && captured_.device != &stream.device()) {
    throw DeviceError(concat(name, ": the graph that is being captured runs on ",
                             captured_.device->device().str(), ", so it cannot hold work for ",
                             stream.device().device().str(), "; capture a graph for each device"));
  }
  for (const Use& use : uses) require_address(name, use);
  captured_.device = &stream.device();
  captured_.steps.push_back({name, kind, std::move(step), {uses.begin(), uses.end()}});
  for (std::size_t i = 0; i < uses.size(); ++i) {
    const Use& use = uses[i];
    if (const auto made = made_.find(use.block); made != made_.end()) {
      made->second.places.emplace_back(captured_.steps.size() - 1, i);
      set_poison({&use, 1}, never_replayed());
    } else if (kind != WorkKind::graph && !outside_.contains(use.holder)) {  // It keeps its own.
      outside_.emplace(use.holder, another_reference(*use.holder));
    }
  }
}

void GraphBuilder::add_wait(Point point, const Moment& moment) {
  if (point.settled() && !moment) return;
  auto& waits = captured_.waits;
  const auto known = std::ranges::find_if(
      waits, [&](const auto& wait) { return wait.first.timeline == point.timeline; });
  if (known == waits.end()) {
    waits.emplace_back(point, moment);
  } else if (known->first.seq <= point.seq) {
    *known = {point, moment};
  }
}

void GraphBuilder::allocating(std::size_t bytes) {
  // A look at every block for every tiny tensor would make a long capture quadratic.
  constexpr std::size_t kBytesPerLook = 1024;
  unswept_bytes_ += bytes;
  if (unswept_bytes_ >= made_.size() * kBytesPerLook) release_dropped();
}

void GraphBuilder::allocated(Allocation& block) {
  block.address_taken.store(false, std::memory_order_relaxed);
  made_.emplace(&block, Made{another_reference(block),
                             block.sub_pool != nullptr ? chosen_mem_pool(false) : nullptr});
}

void GraphBuilder::release_dropped() {
  constexpr std::size_t kAlignment = 256;
  unswept_bytes_ = 0;
  for (auto entry = made_.begin(); entry != made_.end();) {
    Allocation& block = *entry->first;
    Made& made = entry->second;
    const bool movable = &device_of(block) == captured_.device && !block.address_taken;
    if (block.references.load(std::memory_order_acquire) != 1 ||
        (!movable && !made.places.empty())) {
      ++entry;
      continue;
    }
    if (!made.places.empty()) {
      const std::size_t bytes = block.bytes + device_of(block).memory().traits().padding;
      if (!pool_) pool_ = made.pool;
      dropped_.push_back({align_up(bytes, kAlignment), std::move(made.places)});
      set_poison(std::array{make_use(&block, 0, block.bytes, Access::write)}, nullptr);
    }
    entry = made_.erase(entry);
  }
}

Captured GraphBuilder::finish() {
  release_dropped();
  if (captured_.steps.empty()) return {};
  std::vector<BlockRef> kept;
  kept.reserve(outside_.size() + made_.size() + 1);
  for (auto& [block, reference] : outside_) kept.push_back(std::move(reference));
  for (auto& [block, made] : made_) {
    if (made.places.empty()) continue;
    captured_.uncomputed.push_back(make_use(block, 0, block->bytes, Access::write));
    kept.push_back(std::move(made.block));
  }
  kept.push_back(plan_temporaries());
  captured_.memory = std::make_shared<std::vector<BlockRef>>(std::move(kept));
  return std::move(captured_);
}

BlockRef GraphBuilder::plan_temporaries() {
  // They were found in the order of a hash table, and the same program should get the same plan.
  std::ranges::sort(dropped_, {}, [](const Dropped& each) { return each.places.front(); });
  std::vector<Temporary> temporaries;
  temporaries.reserve(dropped_.size());
  for (const auto& [bytes, places] : dropped_) {
    temporaries.push_back({bytes, places.front().first, places.back().first});
  }
  captured_.block_bytes = pack(temporaries);
  BlockRef block = allocate_block(*captured_.device, captured_.block_bytes, pool_.get());
  captured_.block = block.get();

  std::vector<Moves> moves(captured_.steps.size());
  for (std::size_t i = 0; i < temporaries.size(); ++i) {
    const Temporary& temporary = temporaries[i];
    const auto part = [&](std::size_t begin, std::size_t bytes, Access access) {
      return make_use(block.get(), temporary.offset + begin, bytes, access);
    };
    captured_.steps[temporary.first_step].fresh.push_back(part(0, temporary.bytes, Access::write));
    for (const auto& [step, place] : dropped_[i].places) {
      Use& use = captured_.steps[step].uses[place];
      const Use moved = part(use.range.begin, use.bytes(), use.access);
      moves[step].emplace_back(std::exchange(use, moved), moved.address());
    }
  }
  for (std::size_t step = 0; step < moves.size(); ++step) {
    captured_.steps[step].work->visit_addresses(
        [&](Address& address) { address = after(moves[step], address); });
  }
  return block;
}

}  // namespace devhal::detail
