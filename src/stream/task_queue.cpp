#include "stream/task_queue.h"

#include <algorithm>
#include <mutex>

namespace devhal::detail {
namespace {

/// A chunk for a larger task is not recycled.
constexpr std::size_t kUsualCapacity = std::size_t{60} << 10;

}  // namespace

TaskQueue::~TaskQueue() {
  free_chunks(first_);
  free_chunks(spare_);
}

TaskQueue::Chunk* TaskQueue::make_chunk(std::size_t bytes) {
  const std::size_t capacity = std::max(bytes, kUsualCapacity);
  void* memory = operator new(sizeof(Chunk) + capacity + sizeof(Header), std::align_val_t{kLine});
  return new (memory) Chunk{nullptr, capacity};
}

void TaskQueue::free_chunks(Chunk* first) {
  while (first != nullptr) {
    operator delete(std::exchange(first, first->next), std::align_val_t{kLine});
  }
}

void TaskQueue::add_chunk(std::size_t bytes) {
  Chunk* chunk = nullptr;
  if (const std::lock_guard lock(spare_lock_); spare_ != nullptr && bytes <= kUsualCapacity) {
    chunk = spare_;
    spare_ = std::exchange(chunk->next, nullptr);
  }
  if (chunk == nullptr) chunk = make_chunk(bytes);
  new (back_) Header{nullptr, 0};
  last_ = last_->next = chunk;
  back_ = chunk->tasks();
  limit_ = back_ + chunk->capacity;
}

void TaskQueue::leave_chunk() {
  Chunk* const done = first_;
  first_ = std::exchange(done->next, nullptr);
  front_ = first_->tasks();
  if (done->capacity != kUsualCapacity) return free_chunks(done);
  const std::lock_guard lock(spare_lock_);
  done->next = std::exchange(spare_, done);
}

}  // namespace devhal::detail
