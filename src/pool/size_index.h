#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "pool/block.h"

namespace devhal::detail {

/// Blocks by size: 32 bins to each power of two, and a bitmap of the bins that are not empty.
class SizeIndex {
 public:
  bool empty() const { return words_ == 0; }

  void insert(Block* block) noexcept {
    const std::size_t bin = bin_of(block->size);
    block->previous = nullptr;
    block->next = bins_[bin];
    if (block->next != nullptr) block->next->previous = block;
    bins_[bin] = block;
    bits_[bin / 64] |= bit(bin);
    words_ |= bit(bin / 64);
  }

  void erase(Block* block) noexcept {
    if (block->next != nullptr) block->next->previous = block->previous;
    if (block->previous != nullptr) {
      block->previous->next = block->next;
      return;
    }
    const std::size_t bin = bin_of(block->size);
    bins_[bin] = block->next;
    bits_[bin / 64] &= block->next == nullptr ? ~bit(bin) : ~std::uint64_t{0};
    words_ &= bits_[bin / 64] == 0 ? ~bit(bin / 64) : ~std::uint64_t{0};
  }

  /// The smallest accepted block of `size` or more, among the first `effort` of each bin.
  template <class Accept>
  Block* best_fit(std::size_t size, std::size_t effort, Accept accept) const {
    for (std::size_t bin = first_bin_from(bin_of(size)); bin != kBins;
         bin = first_bin_from(bin + 1)) {
      Block* best = nullptr;
      std::size_t left = effort;
      for (Block* block = bins_[bin]; block != nullptr && left-- != 0; block = block->next) {
        const bool better = block->size >= size && (best == nullptr || block->size < best->size);
        if (!better || !accept(*block)) continue;
        if (block->size == size) return block;
        best = block;
      }
      if (best != nullptr) return best;
    }
    return nullptr;
  }

  /// Visits blocks of `size` or more, smaller bins first, until `visit` returns false.
  template <class Visit>
  void for_each(std::size_t size, Visit visit) const {
    for (std::size_t bin = first_bin_from(bin_of(size)); bin != kBins;
         bin = first_bin_from(bin + 1)) {
      for (Block* block = bins_[bin]; block != nullptr; block = block->next) {
        if (block->size >= size && !visit(block)) return;
      }
    }
  }

  bool contains(const Block* block) const {
    return block->previous != nullptr ? block->previous->next == block
                                      : bins_[bin_of(block->size)] == block;
  }

 private:
  static constexpr std::size_t kStepBits = 5;
  static constexpr std::size_t kBins = 36U << kStepBits;  // Up to twice kLargestBlock.

  static std::uint64_t bit(std::size_t n) { return std::uint64_t{1} << (n % 64); }

  static std::size_t bin_of(std::size_t size) {
    const std::size_t grains = size / kGrain;
    const auto zeros = static_cast<std::size_t>(std::countl_zero(grains | (1U << kStepBits)));
    const std::size_t shift = 63 - kStepBits - zeros;
    return (shift << kStepBits) + (grains >> shift);
  }

  std::size_t first_bin_from(std::size_t bin) const {
    const std::uint64_t here = bits_[bin / 64] & -bit(bin);
    if (here != 0) return align_down(bin, 64) + std::countr_zero(here);
    const std::uint64_t later = words_ & -bit(bin / 64 + 1);
    if (later == 0) return kBins;
    const std::size_t word = std::countr_zero(later);
    return word * 64 + std::countr_zero(bits_[word]);
  }

  std::uint64_t words_ = 0;
  std::array<std::uint64_t, kBins / 64 + 1> bits_{};
  std::array<Block*, kBins> bins_{};
};

}  // namespace devhal::detail
