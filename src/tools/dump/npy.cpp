#include "tools/dump/npy.h"

#include <array>
#include <bit>

#include "base/files.h"
#include "base/text.h"

namespace devhal::detail {

static_assert(std::endian::native == std::endian::little);

std::string list_extents(const Layout& layout) {
  std::string list;
  for (const std::int64_t extent : layout.shape) list += concat(list.empty() ? "" : ", ", extent);
  return list;
}

void write_npy(const std::string& path, const Layout& layout, std::string_view elements) {
  using namespace std::string_literals;
  constexpr std::array kCodes = {"|b1", "|i1", "|u1", "<i4", "<i8", "<f2",  "<f4", "<f4", "<f8",
                                 "<i2", "<u2", "<u4", "<u8", "<c8", "<c16", "|u1", "|u1"};
  static_assert(kCodes.size() == kAllDTypes.size());
  constexpr std::size_t kPreamble = 10, kAlignment = 64;
  std::string header = concat("{'descr': '", kCodes[static_cast<std::size_t>(layout.dtype)],
                              "', 'fortran_order': False, 'shape': (", list_extents(layout),
                              layout.shape.size() == 1 ? ",)}" : ")}");
  header.append(kAlignment - 1 - (kPreamble + header.size()) % kAlignment, ' ') += '\n';
  const std::string preamble = "\x93NUMPY\x01\x00"s + static_cast<char>(header.size() & 0xff) +
                               static_cast<char>(header.size() >> 8);

  std::string wide;
  if (layout.dtype == DType::bfloat16) {
    wide.resize(2 * elements.size());
    for (std::size_t i = 0; i < elements.size(); ++i) wide[i / 2 * 4 + 2 + i % 2] = elements[i];
    elements = wide;
  }
  write_file(path, {preamble, header, elements});
}

}  // namespace devhal::detail
