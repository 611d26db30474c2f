#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace devhal::detail {

/// Values by address, with linear probing: a map of nodes would cost more than the pool does.
/// Not thread-safe.
template <class Value>
class PointerTable {
 public:
  /// `address` is not null. Shared memory that is attached again repeats one.
  void insert(const void* address, Value&& value) {
    if (2 * (size_ + 1) > slots_.size()) grow();
    slots_[vacancy(address)] = {address, std::move(value)};
    ++size_;
  }

  /// Null if there is none at this address.
  Value* find(const void* address) {
    if (size_ == 0) return nullptr;
    Slot& slot = slots_[slot_of(address)];
    return slot.address != nullptr ? &slot.value : nullptr;
  }

  /// There is one at this address.
  Value extract(const void* address) {
    std::size_t hole = slot_of(address);
    Value value = std::move(slots_[hole].value);
    --size_;
    // Later entries close the hole, unless that would put them before their home.
    for (std::size_t at = wrap(hole + 1); slots_[at].address != nullptr; at = wrap(at + 1)) {
      if (wrap(at - home(slots_[at].address)) < wrap(at - hole)) continue;
      slots_[hole] = std::move(slots_[at]);
      hole = at;
    }
    slots_[hole].address = nullptr;
    return value;
  }

 private:
  struct Slot {
    const void* address = nullptr;
    Value value;
  };

  std::size_t wrap(std::size_t index) const { return index & (slots_.size() - 1); }
  std::size_t home(const void* address) const {
    constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    const std::uint64_t mixed = (reinterpret_cast<std::uintptr_t>(address) >> 8) * kGoldenRatio;
    return mixed >> static_cast<unsigned>(64 - std::countr_zero(slots_.size()));
  }

  /// The slot that holds the address, or else the empty one where it belongs.
  std::size_t slot_of(const void* address) const {
    std::size_t at = home(address);
    while (slots_[at].address != nullptr && slots_[at].address != address) at = wrap(at + 1);
    return at;
  }

  std::size_t vacancy(const void* address) const {
    std::size_t at = home(address);
    while (slots_[at].address != nullptr) at = wrap(at + 1);
    return at;
  }

  void grow() {
    const std::size_t capacity = slots_.empty() ? 1024 : 2 * slots_.size();
    for (Slot& slot : std::exchange(slots_, std::vector<Slot>(capacity))) {
      if (slot.address != nullptr) slots_[vacancy(slot.address)] = std::move(slot);
    }
  }

  std::vector<Slot> slots_;
  std::size_t size_ = 0;
};

}  // namespace devhal::detail
