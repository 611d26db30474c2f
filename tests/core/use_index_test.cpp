#include "core/use_index.h"

#include <gtest/gtest.h>

#include <functional>

namespace devhal::detail {
namespace {

std::size_t looks = 0;

struct User {
  bool is_after(const User& other) const {
    ++looks;
    return stream == other.stream && number >= other.number;
  }
  bool knows_all_of(const User& other) const { return is_after(other); }
  static bool obsolete() { return false; }
  friend bool operator==(const User&, const User&) = default;

  std::size_t stream;
  std::size_t number;
  Access access;
};

TEST(UseIndex, RepeatedReadsOfManyRowsTakeLinearWork) {
  constexpr std::size_t kRows = 4000;
  const std::array<std::function<ByteRange(std::size_t)>, 4> patterns{
      [](std::size_t /*row*/) { return ByteRange{0, kRows}; },
      [](std::size_t row) { return ByteRange{0, row + 1}; },
      [](std::size_t row) { return ByteRange{row / 2, kRows / 2 + row / 2}; },
      [](std::size_t row) { return ByteRange{row % 2 * kRows / 2, (row % 2 + 1) * kRows / 2}; }};
  for (std::size_t pattern = 0; pattern < patterns.size(); ++pattern) {
    SCOPED_TRACE(pattern);
    UseIndex<User, 2> index;
    std::size_t count = 0;
    const auto use = [&](std::size_t stream, Access access, ByteRange range) {
      const User user{stream, ++count, access};
      index.visit_for(user, range, [](std::span<const User> users) { looks += users.size(); });
      index.record(user, range);
    };
    looks = 0;
    for (std::size_t row = 0; row < kRows; ++row) use(0, Access::write, {row, row + 1});
    for (std::size_t row = 0; row < kRows; ++row) {
      if (pattern < 2) use(0, Access::write, {row, row + 1});
      for (std::size_t stream = 0; stream < 3; ++stream)
        use(stream, Access::read, patterns[pattern](row));
    }
    EXPECT_LT(looks, 100 * kRows);
  }
}

}  // namespace
}  // namespace devhal::detail
