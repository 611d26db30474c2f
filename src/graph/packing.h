#pragma once

#include <cstddef>
#include <span>

// Gives temporaries their places in one block.

namespace devhal::detail {

struct Temporary {
  std::size_t bytes = 0;  ///< Not 0.
  std::size_t first_step = 0;
  std::size_t last_step = 0;
  std::size_t offset = 0;  ///< A sum of other temporaries' sizes, so it is aligned as those are.
};

/// Sets the offsets, so that no two temporaries that a step spans share a byte. Returns the size of
/// the block.
std::size_t pack(std::span<Temporary> temporaries);

/// The most bytes that any step spans, which no packing can beat.
std::size_t peak_bytes(std::span<const Temporary> temporaries);

/// Throws std::logic_error if the offsets break that rule, or leave the block. For tests.
void validate_packing(std::span<const Temporary> temporaries, std::size_t bytes);

}  // namespace devhal::detail
