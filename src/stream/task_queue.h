#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <utility>

#include "stream/issuer.h"

namespace devhal::detail {

/// Storage for a stream's waiting tasks, in order. Each lies in a recycled chunk with an array of
/// any length behind it, since memory that one thread allocates and another frees costs more than a
/// whole submit. One thread at a time adds tasks, and one runs them. The stream's counters say how
/// many there are.
class TaskQueue {
 public:
  TaskQueue() = default;
  ~TaskQueue();
  TaskQueue(const TaskQueue&) = delete;
  TaskQueue& operator=(const TaskQueue&) = delete;

  template <class Task, class Element>
  static constexpr std::size_t bytes_for(std::size_t elements) {
    return (sizeof(Header) + sizeof(Task) + elements * sizeof(Element) + kLine - 1) & -kLine;
  }

  /// Makes sure that adding tasks of so many bytes cannot fail.
  void reserve(std::size_t bytes) {
    if (bytes > static_cast<std::size_t>(limit_ - back_)) [[unlikely]]
      add_chunk(bytes);
  }

  void prefetch(std::size_t bytes) const {
    for (std::size_t at = 0; at < bytes; at += kLine) prefetch_for_write(back_ + at);
  }

  /// Builds a task in reserved memory. It needs
  /// `void run(Issuer&, std::uint64_t seq, std::span<const Element>) noexcept`.
  template <class Task, class Element, class... Arguments>
  void add(std::span<const Element> elements, Arguments&&... arguments) {
    static_assert(alignof(Task) == alignof(Header) && alignof(Element) == alignof(Header));
    std::byte* const place = back_;
    back_ += bytes_for<Task, Element>(elements.size());
    new (place) Header{run_and_destroy<Task, Element>, elements.size()};
    new (place + sizeof(Header)) Task{std::forward<Arguments>(arguments)...};
    auto* copy = reinterpret_cast<Element*>(place + sizeof(Header) + sizeof(Task));
    for (const Element& element : elements) new (copy++) Element(element);
    for (std::byte* line = place; line != back_; line += kLine) prefetch_for_write(line + kAhead);
  }

  /// Runs the first task and destroys it.
  void consume(Issuer& issuer, std::uint64_t seq) {
    while (header_at(front_).consume == nullptr) [[unlikely]]
      leave_chunk();
    front_ += header_at(front_).consume(front_, issuer, seq);
  }

 private:
  static constexpr std::size_t kLine = 64;
  /// The other thread read the lines ahead last, and fetching one takes longer than a submit.
  static constexpr std::size_t kAhead = 1024;

  struct Header {
    /// Returns the task's bytes. Null where a chunk's tasks end.
    std::size_t (*consume)(std::byte* place, Issuer& issuer, std::uint64_t seq);
    std::size_t elements;
  };
  struct alignas(kLine) Chunk {
    std::byte* tasks() { return reinterpret_cast<std::byte*>(this + 1); }

    Chunk* next;
    std::size_t capacity;
  };

  static Header& header_at(std::byte* place) {
    return *std::launder(reinterpret_cast<Header*>(place));
  }

  template <class Task, class Element>
  static std::size_t run_and_destroy(std::byte* place, Issuer& issuer, std::uint64_t seq) {
    const std::size_t count = header_at(place).elements;
    Task* task = std::launder(reinterpret_cast<Task*>(place + sizeof(Header)));
    task->run(issuer, seq, {reinterpret_cast<const Element*>(task + 1), count});
    task->~Task();
    return bytes_for<Task, Element>(count);
  }

  static Chunk* make_chunk(std::size_t bytes);
  static void free_chunks(Chunk* first);
  void add_chunk(std::size_t bytes);
  void leave_chunk();

  // The adding thread's.
  Chunk* last_ = make_chunk(0);
  std::byte* back_ = last_->tasks();
  std::byte* limit_ = back_ + last_->capacity;

  // The running thread's.
  alignas(kCacheLine) Chunk* first_ = last_;
  std::byte* front_ = back_;

  SpinLock spare_lock_;  ///< A forked child abandons the queue, so a fork need not hold this.
  Chunk* spare_ = nullptr;
};

}  // namespace devhal::detail
