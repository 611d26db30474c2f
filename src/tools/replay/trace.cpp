#include "tools/replay/trace.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <optional>
#include <system_error>
#include <unordered_map>
#include <utility>

#include "base/text.h"
#include "devhal/error.h"
#include "pool/block.h"
#include "tools/replay/csv.h"

namespace devhal::detail {
namespace {

using Cells = std::vector<std::string>;

constexpr std::string_view kSeparators = ",;\t| ";

struct Layout {
  char separator;
  std::size_t op;
  std::size_t id;
  std::size_t bytes;
  std::size_t columns;
};

std::optional<Layout> read_header(std::string_view line) {
  if (line.starts_with('#')) line.remove_prefix(1);
  for (const char separator : kSeparators) {
    const Cells cells = split_cells(lower_case(line), separator);
    const auto column = [&](std::string_view name) {
      return static_cast<std::size_t>(std::find(cells.begin(), cells.end(), name) - cells.begin());
    };
    const Layout layout{separator, column("op"), column("id"), column("bytes"), cells.size()};
    if (std::max({layout.op, layout.id, layout.bytes}) < cells.size()) return layout;
  }
  return {};
}

Cells filled_cells(std::string_view line, char separator) {
  Cells cells = split_cells(line, separator);
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

bool is_op(std::string_view cell) {
  const std::string op = lower_case(cell);
  return op == "alloc" || op == "free";
}

/// The layout of a file whose first event, sound or not, is this line. None for a title.
std::optional<Layout> guess_layout(std::string_view line) {
  for (const char separator : kSeparators) {
    const Cells cells = filled_cells(line, separator);
    // With blanks, it may be a sentence that begins with "Free".
    if (separator == ' ' && (cells.size() > 3 || cells.empty() || !is_op(cells[0]))) continue;
    const auto is_number = [](const std::string& cell) { return cell[0] >= '0' && cell[0] <= '9'; };
    if (std::any_of(cells.begin(), cells.end(), is_op) &&
        std::any_of(cells.begin(), cells.end(), is_number)) {
      return Layout{separator, 0, 1, 2, 3};
    }
  }
  return {};
}

class Parser {
 public:
  void read(std::string_view line) {
    ++number;
    if (!layout_ && !starts_events(line)) return;
    if (layout_) read_row(line, *layout_);
  }

  bool found_columns() const { return layout_.has_value(); }
  Trace trace;
  std::size_t number = 0;  ///< Of the line that was read last, or that is at fault.

 private:
  struct Live {
    std::optional<std::size_t> slot;  ///< None for a block of no bytes.
    std::size_t line;
  };

  /// Reads a line while the layout is unknown. Returns whether it is an event.
  bool starts_events(std::string_view line) {
    layout_ = read_header(line);
    const std::size_t start = line.find_first_not_of(",;\t| \"");
    if (layout_ || start == line.npos || line[start] == '#' || line.starts_with("sep="))
      return false;
    layout_ = guess_layout(line);
    if (!layout_ && !title_) title_ = {number, std::string(line)};
    if (layout_ && title_) {
      // With no header after it, a title cannot be told from a damaged event.
      number = title_->first;
      throw ValueError(concat(quoted(title_->second),
                              " is not an event: if it is a title, put the ",
                              "header 'op,id,bytes' between it and the events"));
    }
    return layout_.has_value();
  }

  void read_row(std::string_view line, const Layout& layout) {
    Cells cells = filled_cells(line, layout.separator);
    if (cells.empty() || is_comment(cells, layout) || cells[0] == "\x1A") return;
    if (cells.size() > layout.columns) {
      throw ValueError(concat(quoted(line), " has ", cells.size(), " cells, but there are ",
                              layout.columns, " columns"));
    }
    cells.resize(layout.columns);
    const std::string op = lower_case(cells[layout.op]);
    if (op == "alloc") {
      allocate(cells[layout.id], cells[layout.bytes]);
    } else if (op == "free") {
      free(cells[layout.id]);
    } else if (!read_header(line)) {
      throw ValueError(concat("the op is ", quoted(cells[layout.op]), ", not 'alloc' or 'free'"));
    }
  }

  /// An id or a note may begin with '#' too.
  static bool is_comment(const Cells& cells, const Layout& layout) {
    const bool event = layout.bytes != 0 && layout.op < cells.size() && is_op(cells[layout.op]);
    return cells[0].starts_with('#') && !event;
  }

  void allocate(const std::string& id, const std::string& size) {
    if (id.empty() || size.empty()) throw ValueError("an alloc needs an id and its bytes");
    const std::size_t bytes = parse_count(size);
    if (bytes > kLargestBlock || trace.peak_live() > SIZE_MAX / 2) {
      throw ValueError(concat(quoted(size), " bytes are more than any device holds"));
    }
    const auto [entry, added] = live_.try_emplace(id, Live{{}, number});
    if (!added) {
      throw ValueError(
          concat("block ", quoted(id), " is still live from line ", entry->second.line));
    }
    if (bytes != 0) entry->second.slot = trace.allocate(bytes);
  }

  void free(const std::string& id) {
    const auto entry = live_.extract(id);
    if (!entry) throw ValueError(concat("block ", quoted(id), " is freed, but it is not live"));
    if (const auto slot = entry.mapped().slot) trace.free(*slot);
  }

  std::optional<Layout> layout_;
  std::optional<std::pair<std::size_t, std::string>> title_;  ///< The first, and its line.
  std::unordered_map<std::string, Live> live_;
};

}  // namespace

std::size_t Trace::allocate(std::size_t bytes) {
  if (free_slots_.empty()) {
    free_slots_.push_back(sizes_.size());
    sizes_.push_back(0);
  }
  const std::size_t slot = free_slots_.back();
  free_slots_.pop_back();
  sizes_[slot] = bytes;
  events_.push_back({slot, bytes});
  live_ += bytes;
  peak_live_ = std::max(peak_live_, live_);
  return slot;
}

void Trace::free(std::size_t slot) {
  events_.push_back({slot, 0});
  free_slots_.push_back(slot);
  live_ -= sizes_[slot];
}

Trace parse_trace(std::string contents, std::string_view name) {
  if (contents.starts_with("\x1F\x8B") || contents.starts_with("PK\x03\x04")) {
    throw ValueError(concat(name, " is compressed or a workbook: unpack it, or save it as CSV"));
  }
  const std::string text = decode_text(std::move(contents));
  Parser parser;
  try {
    for (std::string_view rest = text; !rest.empty();) parser.read(take_line(rest));
  } catch (const ValueError& error) {
    throw ValueError(concat(name, ", line ", parser.number, ": ", error.what()));
  }
  if (!parser.found_columns()) {
    std::string_view rest = text;
    throw ValueError(concat(name, ", line 1: expected the header 'op,id,bytes', here or below, ",
                            "but found ", quoted(take_line(rest))));
  }
  if (parser.trace.events().empty()) throw ValueError(concat(name, " holds no allocations"));
  return std::move(parser.trace);
}

Trace make_trace(const std::vector<Trace::Event>& events) {
  Trace trace;
  std::vector<std::optional<std::size_t>> slots(events.size());
  for (const auto& [id, bytes] : events) {
    if (id >= slots.size() || slots[id].has_value() != (bytes == 0)) {
      throw ValueError(concat("the events of block ", id, " do not pair up"));
    }
    if (bytes == 0) {
      trace.free(*std::exchange(slots[id], std::nullopt));
    } else {
      slots[id] = trace.allocate(bytes);
    }
  }
  return trace;
}

Trace read_trace(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             &std::fclose);
  std::string contents;
  std::array<char, 1 << 16> buffer{};
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    contents.append(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), file.get()));
  }
  if (!file || std::ferror(file.get()) != 0) {
    throw ValueError(concat("cannot read ", path, ": ", std::generic_category().message(errno)));
  }
  return parse_trace(std::move(contents), path);
}

}  // namespace devhal::detail
