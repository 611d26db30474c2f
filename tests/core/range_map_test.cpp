#include "core/range_map.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

namespace devhal::detail {
namespace {

constexpr std::size_t kBytes = 48;
using Model = std::array<unsigned, kBytes>;

Model read(const RangeMap<unsigned>& map, ByteRange range) {
  Model values{};
  map.visit(range, [&](ByteRange bytes, unsigned value) {
    for (std::size_t i = bytes.begin; i < bytes.end; ++i) values.at(i) += value;
  });
  return values;
}

TEST(RangeMap, AgreesWithAValueForEachByteAndMergesEqualCells) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto any_range = [&] {
      const std::size_t begin = random() % kBytes;
      return ByteRange{begin, std::min<std::size_t>(kBytes, begin + random() % 20)};
    };
    RangeMap<unsigned> map;
    Model model{};
    for (int step = 0; step < 200; ++step) {
      ByteRange range = any_range();
      if (step % 4 != 0) range.end = std::min(range.end, range.begin + 1);  // For the shortcuts.
      const unsigned factor = random() % 2;
      const unsigned term = random() % 3;
      const auto change = [&](unsigned& value) { value = (value * factor + term) % 3; };
      if (random() % 20 == 0) {
        map.update_cells([](unsigned& value) { value /= 2; });
        for (unsigned& value : model) value /= 2;
        std::size_t runs = 0;
        for (std::size_t i = 0; i < kBytes; ++i) {
          if (model[i] != 0 && (i == 0 || model[i - 1] != model[i])) ++runs;
        }
        ASSERT_EQ(map.size(), runs);
      } else {
        std::size_t at = range.begin;
        map.update(range, [&](ByteRange bytes, unsigned& value) {
          EXPECT_EQ(std::exchange(at, bytes.end), bytes.begin);
          change(value);
        });
        ASSERT_EQ(at, range.end);
        for (std::size_t i = range.begin; i < range.end; ++i) change(model[i]);
      }
      ASSERT_TRUE(map.valid());
      ASSERT_EQ(read(map, kAllBytes), model);
      const ByteRange part = any_range();
      Model expected{};
      for (std::size_t i = part.begin; i < part.end; ++i) expected[i] = model[i];
      ASSERT_EQ(read(map, part), expected);
    }
  }
}

}  // namespace
}  // namespace devhal::detail
