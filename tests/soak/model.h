#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "devhal/tensor.h"

// What each tensor must hold. Element `c` of a row is `base + slope * pattern(c)`, modulo 2^32,
// with a pattern below 1024. Every op of the soak is linear, so two words a row tell every element.

namespace soak {

struct Row {
  /// In rising order, a result takes the worst of its inputs'.
  enum class State : std::uint8_t {
    known,
    unknown,   ///< A driver failed in the call that was to write it.
    poisoned,  ///< Reading it must raise.
  };

  std::uint32_t base = 0;
  std::uint32_t slope = 0;
  State state = State::known;

  void add(const Row& other, std::uint32_t times = 1) {
    base += times * other.base;
    slope += times * other.slope;
  }
};

using Rows = std::vector<Row>;

Row::State worst(std::span<const Row> rows);
void set_state(std::span<Row> rows, Row::State state);

void write_rows(std::int32_t* data, std::span<const Row> rows, std::int64_t columns);
/// Fails the run at the first wrong element.
void check_rows(const char* reader, const std::int32_t* data, std::span<const Row> rows,
                std::int64_t columns);

/// A matrix of int32, or some of its rows, and their model.
struct View {
  std::int64_t height() const { return static_cast<std::int64_t>(rows.size()); }
  std::int64_t columns() const { return tensor.shape()[1]; }
  Rows model() const { return {rows.begin(), rows.end()}; }

  devhal::Tensor tensor;
  std::span<Row> rows;
};

struct Cell {
  View whole() { return {tensor, rows}; }

  devhal::Tensor tensor;
  Rows rows;
  bool constant = false;  ///< Several threads read it, and none writes it.
};

inline bool is_writable(const Cell& cell) { return !cell.constant; }

/// Whether the cell has rows that could be assigned to the view.
inline bool can_fill(const Cell& cell, const View& view) {
  return cell.tensor.shape()[0] >= view.height() && cell.tensor.shape()[1] == view.columns();
}

}  // namespace soak
