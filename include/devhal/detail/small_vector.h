#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <type_traits>

namespace devhal::detail {

/// A vector of trivially copyable values that needs no heap for its first N.
template <class T, std::uint32_t N>
class SmallVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() noexcept {}
  SmallVector(std::initializer_list<T> values) : SmallVector(values.begin(), values.end()) {}
  template <class Iterator, class = decltype(*std::declval<Iterator>())>
  SmallVector(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(static_cast<T>(*first));
  }
  SmallVector(const SmallVector& other) { copy(other); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) copy(other);
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      release();
      take(other);
    }
    return *this;
  }
  ~SmallVector() { release(); }

  std::size_t size() const noexcept { return size_; }
  bool empty() const noexcept { return size_ == 0; }
  T* data() noexcept { return data_; }
  const T* data() const noexcept { return data_; }
  T* begin() noexcept { return data_; }
  T* end() noexcept { return data_ + size_; }
  const T* begin() const noexcept { return data_; }
  const T* end() const noexcept { return data_ + size_; }
  T& operator[](std::size_t i) noexcept { return data_[i]; }
  const T& operator[](std::size_t i) const noexcept { return data_[i]; }
  T& back() noexcept { return data_[size_ - 1]; }
  const T& back() const noexcept { return data_[size_ - 1]; }

  void push_back(T value) {
    if (size_ == capacity_) grow(capacity_ * 2);
    data_[size_++] = value;
  }
  /// Returns the place of one more value, which the caller must construct.
  void* append() {
    if (size_ == capacity_) grow(capacity_ * 2);
    return data_ + size_++;
  }
  void assign_one(T value) noexcept {
    data_[0] = value;
    size_ = 1;
  }
  void pop_back() noexcept { --size_; }
  void clear() noexcept { size_ = 0; }

  template <class Predicate>
  void erase_if(Predicate predicate) {
    std::uint32_t kept = 0;
    for (std::uint32_t i = 0; i < size_; ++i) {
      if (predicate(data_[i])) continue;
      if (kept != i) data_[kept] = data_[i];
      ++kept;
    }
    size_ = kept;
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    if (a.size_ != b.size_) return false;
    for (std::uint32_t i = 0; i < a.size_; ++i) {
      if (!(a[i] == b[i])) return false;
    }
    return true;
  }

 private:
  T* local() noexcept { return reinterpret_cast<T*>(local_); }
  bool on_heap() const noexcept { return capacity_ > N; }

  [[gnu::noinline]] void grow(std::uint32_t capacity) {
    T* larger = static_cast<T*>(::operator new(sizeof(T) * capacity));
    std::copy_n(data_, size_, larger);
    release();
    data_ = larger;
    capacity_ = capacity;
  }
  void release() noexcept {
    if (on_heap()) ::operator delete(static_cast<void*>(data_));
  }
  void copy(const SmallVector& other) {
    if (other.size_ > capacity_) grow(other.size_);
    size_ = other.size_;
    if (other.on_heap()) {
      std::copy_n(other.data_, size_, data_);
    } else {  // A fixed size compiles to a few moves.
      std::memcpy(static_cast<void*>(data_), other.local_, sizeof local_);
    }
  }
  void take(SmallVector& other) noexcept {
    size_ = other.size_;
    capacity_ = other.capacity_;
    data_ = other.on_heap() ? other.data_ : local();
    if (!other.on_heap()) std::memcpy(local_, other.local_, sizeof local_);
    other.data_ = other.local();
    other.size_ = 0;
    other.capacity_ = N;
  }

  T* data_ = local();
  std::uint32_t size_ = 0;
  std::uint32_t capacity_ = N;
  alignas(T) std::byte local_[sizeof(T) * N];
};

}  // namespace devhal::detail
