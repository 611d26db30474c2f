#include "replay/trace.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <optional>
#include <system_error>
#include <unordered_map>
#include <utility>

#include "core/text.h"
#include "devhal/error.h"
#include "memory/block.h"
#include "replay/csv.h"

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

/// The layout of a file that starts with an event.
std::optional<Layout> guess_layout(std::string_view line) {
  for (const char separator : kSeparators) {
    const Cells cells = split_cells(lower_case(line), separator);
    if (cells.size() == 3 && cells[0] == "alloc") return Layout{separator, 0, 1, 2, 3};
  }
  return {};
}

class Parser {
 public:
  void read(std::string_view line, std::size_t number) {
    if (!layout_) {
      // Whatever comes before the header is a title.
      layout_ = read_header(line);
      if (layout_) return;
      layout_ = guess_layout(line);
      if (!layout_) return;
    }
    Cells cells = split_cells(line, layout_->separator);
    while (!cells.empty() && cells.back().empty()) cells.pop_back();
    if (cells.empty() || cells[0].starts_with('#') || cells[0] == "\x1A") return;
    if (cells.size() > layout_->columns) {
      throw ValueError(concat(quoted(line), " has ", cells.size(), " cells, but there are ",
                              layout_->columns, " columns"));
    }
    cells.resize(layout_->columns);
    const std::string op = lower_case(cells[layout_->op]);
    if (op == "alloc") {
      allocate(cells[layout_->id], cells[layout_->bytes], number);
    } else if (op == "free") {
      free(cells[layout_->id]);
    } else if (!read_header(line)) {
      throw ValueError(concat("the op is ", quoted(cells[layout_->op]), ", not 'alloc' or 'free'"));
    }
  }

  bool found_columns() const { return layout_.has_value(); }
  Trace trace;

 private:
  struct Live {
    std::optional<std::size_t> slot;  ///< None for a block of no bytes.
    std::size_t line;
  };

  void allocate(const std::string& id, const std::string& size, std::size_t line) {
    if (id.empty() || size.empty()) throw ValueError("an alloc needs an id and its bytes");
    const std::size_t bytes = parse_count(size);
    if (bytes > kLargestBlock || trace.peak_live() > SIZE_MAX / 2) {
      throw ValueError(concat(quoted(size), " bytes are more than any device holds"));
    }
    const auto [entry, added] = live_.try_emplace(id, Live{{}, line});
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
  std::size_t number = 1;
  try {
    for (std::string_view rest = text; !rest.empty(); ++number)
      parser.read(take_line(rest), number);
  } catch (const ValueError& error) {
    throw ValueError(concat(name, ", line ", number, ": ", error.what()));
  }
  if (!parser.found_columns()) {
    std::string_view rest = text;
    throw ValueError(concat(name, ", line 1: expected the header 'op,id,bytes', here or below, ",
                            "but found ", quoted(take_line(rest))));
  }
  if (parser.trace.events().empty()) throw ValueError(concat(name, " holds no allocations"));
  return std::move(parser.trace);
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
