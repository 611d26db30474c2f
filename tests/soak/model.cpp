#include "soak/model.h"

#include "base/text.h"
#include "soak/report.h"

namespace soak {
namespace {

std::int32_t element(const Row& row, std::int64_t column) {
  const std::uint32_t pattern = (static_cast<std::uint32_t>(column) * 2654435761U >> 8) % 1021;
  return static_cast<std::int32_t>(row.base + row.slope * pattern);
}

}  // namespace

Row::State worst(std::span<const Row> rows) {
  Row::State state = Row::State::known;
  for (const Row& row : rows) state = std::max(state, row.state);
  return state;
}

void set_state(std::span<Row> rows, Row::State state) {
  for (Row& row : rows) row.state = state;
}

void write_rows(std::int32_t* data, std::span<const Row> rows, std::int64_t columns) {
  for (const Row row : rows) {
    for (std::int64_t column = 0; column < columns; ++column) *data++ = element(row, column);
  }
}

void check_rows(const char* reader, const std::int32_t* data, std::span<const Row> rows,
                std::int64_t columns) {
  using devhal::detail::concat;
  if (worst(rows) == Row::State::poisoned) fail(concat(reader, " got bytes that are poisoned"));
  for (const Row& row : rows) {
    for (std::int64_t column = 0; column < columns && row.state == Row::State::known; ++column) {
      if (data[column] == element(row, column)) continue;
      fail(concat("a wrong byte: ", reader, " got ", data[column], " for ", element(row, column),
                  " at [", &row - rows.data(), ", ", column, "] of (", rows.size(), ", ", columns,
                  ")"));
    }
    data += columns;
  }
}

}  // namespace soak
