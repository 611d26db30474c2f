#include "pool/heap.h"

#include "base/sanitizer.h"

namespace devhal::detail {
namespace {

/// Sizes within a bin differ by 3% at most, so a longer search would gain little.
constexpr std::size_t kBriefEffort = 4;
constexpr std::size_t kFullEffort = SIZE_MAX;
/// So many pending blocks can all be looked at, for a block whose first use takes longer still.
constexpr std::size_t kWorthASearch = std::size_t{256} << 10;
constexpr std::size_t kFewPending = 128;

}  // namespace

Block* Heap::take(std::size_t size, const Timeline* stream) {
  if (oldest_ != nullptr) retire_oldest();
  Block* best = idle_.best_fit(size, kBriefEffort, [](const Block&) { return true; });
  if (oldest_ != nullptr && stream != nullptr) {
    const auto ready = [&](const Block& block) { return block.ready_for(stream); };
    // Fitting to single blocks would cut up runs of them that are as good as merged.
    if (splits_ && size > kWorthASearch && pending_blocks_ <= kFewPending) {
      const Run run = best_run(size, ready);
      const bool alone = best != nullptr && !is(best->left, BlockState::pending) &&
                         !is(best->right, BlockState::pending);
      if (run.first != nullptr && !(alone && best->size < run.length)) return join(run.first, size);
    }
    // On a tie the idle block is left for those who cannot use the other.
    Block* own = pending_.best_fit(size, kBriefEffort, ready);
    if (own != nullptr && (best == nullptr || own->size <= best->size)) best = own;
  }
  return best != nullptr && (splits_ || best->size == size) ? hand_out(best, size) : nullptr;
}

Block* Heap::take_thoroughly(std::size_t size, const Timeline* stream) {
  if (splits_ && stream != nullptr && pending_blocks_ > kFewPending) {
    if (Block* first = next_run(size, stream)) return join(first, size);
  }
  retire();
  Block* best = idle_.best_fit(size, kFullEffort, [](const Block&) { return true; });
  if (best != nullptr && (splits_ || best->size == size)) return hand_out(best, size);
  if (stream == nullptr) return nullptr;
  return join(best_run(size, [&](const Block& block) { return block.ready_for(stream); }).first,
              size);
}

Block* Heap::take_pending(std::size_t size) {
  for (Block* block = oldest_; block != nullptr; block = block->newer) {
    if (splits_ ? block->size >= size : block->size == size) return hand_out(block, size);
  }
  return join(best_run(size, [](const Block&) { return true; }).first, size);
}

Block* Heap::take_at(Block* block, std::size_t offset, std::size_t size) {
  if (block->state == BlockState::pending) return hand_out(block, block->size);
  block = claim(block, offset, size);
  block->state = BlockState::used;
  return block;
}

/// The shortest run of idle and accepted pending blocks that holds `size`, and is not all idle.
template <class Accept>
Heap::Run Heap::best_run(std::size_t size, Accept accept) const {
  const auto usable = [&](const Block* block) {
    return is(block, BlockState::idle) || (is(block, BlockState::pending) && accept(*block));
  };
  Run best{nullptr, SIZE_MAX};
  for (Block* seed = oldest_; seed != nullptr && best.length != size; seed = seed->newer) {
    ++visits_;
    // Each run is measured once, from its first pending block.
    Run run{is(seed->left, BlockState::idle) ? seed->left : seed, 0};
    if (usable(run.first->left) || !accept(*seed)) continue;
    for (Block* block = run.first; usable(block); block = block->right) run.length += block->size;
    if ((splits_ ? run.length >= size : run.length == size) && run.length < best.length) best = run;
  }
  return best;
}

/// The start of any run that `stream` can use and that holds `size`. Going on from the last one
/// found lets a series of requests share one pass over the pending blocks. It may miss one.
Block* Heap::next_run(std::size_t size, const Timeline* stream) {
  const auto usable = [&](const Block* block) {
    ++visits_;
    return is(block, BlockState::idle) ||
           (is(block, BlockState::pending) && block->ready_for(stream));
  };
  // A run that is too short is measured from each of its blocks, so the effort needs a bound.
  for (const std::size_t end = visits_ + 4 * pending_blocks_; visits_ < end;) {
    Block* seed = searched_ != nullptr && searched_->newer != nullptr ? searched_->newer : oldest_;
    std::size_t length = 0;
    for (Block* block = seed; length < size && usable(block); block = block->right) {
      length += block->size;
    }
    Block* first = seed;
    while (length != 0 && length < size && usable(first->left)) {
      first = first->left;
      length += first->size;
    }
    if (length >= size) return first;
    searched_ = seed;
  }
  return nullptr;
}

/// Makes one used block of the first `size` bytes of a run, if there is one.
Block* Heap::join(Block* first, std::size_t size) {
  if (first == nullptr) return nullptr;
  if (first->size >= size) return hand_out(first, size);
  store_.prepare();
  Clock points = first->history.pending();
  Block* last = first;
  for (; size > last->size; points.merge(last->history.pending())) {
    size -= last->size;
    last = last->right;
  }
  hand_out(last, size);
  while (last != first) {
    last = hand_out(last->left, last->left->size);
    absorb_right(last);
  }
  first->history.reset(points);
  return first;
}

/// Makes the start of an idle or pending block used. The rest stays as it was.
inline Block* Heap::hand_out(Block* block, std::size_t size) {
  if (block->size != size) store_.prepare();
  if (block->state == BlockState::idle) [[likely]] {
    idle_.erase(block);
    if (block->size != size) idle_.insert(split(block, size));
  } else {
    const Clock points = block->history.pending();
    block->history.reset(points);
    Block* older = block->older;
    unlink_pending(block);
    if (block->size != size) {
      Block* rest = split(block, size);
      rest->history.reset(points);
      link_pending(rest, older);
    }
  }
  block->state = BlockState::used;
  return block;
}

void Heap::put(Block* block) noexcept {
  if (block->ready_for(nullptr)) {
    make_idle(block);
  } else {
    link_pending(block, newest_);
  }
}

void Heap::retire() noexcept {
  for (Block* block = oldest_; block != nullptr;) {
    ++visits_;
    Block* newer = block->newer;
    if (block->ready_for(nullptr)) {
      unlink_pending(block);
      make_idle(block);
    }
    block = newer;
  }
}

void Heap::retire_oldest() noexcept {
  while (oldest_ != nullptr && oldest_->ready_for(nullptr)) {
    Block* block = oldest_;
    unlink_pending(block);
    make_idle(block);
  }
}

void Heap::collect_pending(Clock& first, Clock& last) const {
  for (const Block* block = oldest_; block != nullptr; block = block->newer) {
    for (const Point& point : block->history.pending()) {
      first.erase_if(
          [&](Point own) { return own.timeline == point.timeline && own.seq > point.seq; });
      if (!first.covers({point.timeline, 0})) first.advance(point);
      last.advance(point);
    }
  }
}

inline void Heap::make_idle(Block* block) noexcept {
  block->history.clear();
  if (poisons_) forbid_access(block->address.flat(), block->size);
  settle(block, BlockState::idle);
}

Block* Heap::add(Address address, std::size_t size, bool in_segment) {
  store_.prepare();
  Block* block = store_.take();
  block->address = address;
  block->size = size;
  block->heap = this;
  block->left = block->right = nullptr;
  block->state = BlockState::claimed;
  block->in_segment = in_segment;
  return block;
}

Block* Heap::use_start(Block* block, std::size_t size) {
  store_.prepare();
  block->state = BlockState::used;
  if (block->size != size) settle(split(block, size), BlockState::idle);
  return block;
}

Block* Heap::claim(Block* block, std::size_t offset, std::size_t size) {
  store_.prepare();
  SizeIndex& index = index_of(block->state);
  index.erase(block);
  if (offset != 0) {
    Block* rest = split(block, offset);
    index.insert(block);
    block = rest;
  }
  if (block->size != size) index.insert(split(block, size));
  block->state = BlockState::claimed;
  return block;
}

void Heap::settle(Block* block, BlockState state) noexcept {
  SizeIndex& index = index_of(state);
  if (is(block->right, state)) {
    index.erase(block->right);
    absorb_right(block);
  }
  if (is(block->left, state)) {
    block = block->left;
    index.erase(block);
    absorb_right(block);
  }
  block->state = state;
  index.insert(block);
  if (block->in_segment && block->stands_alone()) may_have_idle_segment_ = true;
}

void Heap::settle(Block* block, std::size_t size, BlockState first, BlockState second) {
  if (size != 0 && size != block->size) {
    store_.prepare();
    settle(split(block, size), second);
  }
  settle(block, size != 0 ? first : second);
}

/// Cuts a block that is in no index after `size` bytes, and returns the rest.
inline Block* Heap::split(Block* block, std::size_t size) noexcept {
  Block* rest = store_.take();
  rest->address = block->address + size;
  rest->size = block->size - size;
  rest->heap = this;
  rest->state = block->state;
  rest->in_segment = block->in_segment;
  rest->left = block;
  rest->right = block->right;
  if (rest->right != nullptr) rest->right->left = rest;
  block->right = rest;
  block->size = size;
  return rest;
}

inline void Heap::absorb_right(Block* block) noexcept {
  Block* right = block->right;
  block->size += right->size;
  block->right = right->right;
  if (block->right != nullptr) block->right->left = block;
  right->history.clear();
  store_.give(right);
}

void Heap::link_pending(Block* block, Block* older) noexcept {
  Block*& slot = older != nullptr ? older->newer : oldest_;
  block->state = BlockState::pending;
  block->older = older;
  block->newer = slot;
  (slot != nullptr ? slot->older : newest_) = block;
  slot = block;
  pending_.insert(block);
  pending_bytes_ += block->size;
  ++pending_blocks_;
}

void Heap::unlink_pending(Block* block) noexcept {
  if (searched_ == block) searched_ = block->older;
  (block->older != nullptr ? block->older->newer : oldest_) = block->newer;
  (block->newer != nullptr ? block->newer->older : newest_) = block->older;
  pending_.erase(block);
  pending_bytes_ -= block->size;
  --pending_blocks_;
}

}  // namespace devhal::detail
