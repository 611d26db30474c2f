#include <gtest/gtest.h>

#include <cmath>

#include "base/files.h"
#include "base/parse.h"
#include "base/text.h"
#include "devhal/detail/half.h"
#include "devhal/detail/small_vector.h"
#include "devhal/error.h"

namespace devhal::detail {
namespace {

TEST(JsonString, BytesThatAreNotUtf8BecomeText) {
  EXPECT_EQ(json_string("\"\\\n\u00e9\u6f22\U0001F600"),
            "\"\\\"\\\\\\u000a\u00e9\u6f22\U0001F600\"");
  // Latin-1, an overlong form, a surrogate, beyond U+10FFFF, and cut short.
  EXPECT_EQ(json_string("\xe9 \xe0\x80\x80 \xed\xa0\x80 \xf4\x90\x80\x80 \xe6\xbc"),
            R"("\\xe9 \\xe0\\x80\\x80 \\xed\\xa0\\x80 \\xf4\\x90\\x80\\x80 \\xe6\\xbc")");
}

TEST(Half, EveryFiniteValueRoundTripsAndTiesGoToEven) {
  for (std::uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const float value = from_float16(bits);
    ASSERT_EQ(to_float16(value), bits);
    ASSERT_EQ(to_float16(-value), bits | 0x8000);
    ASSERT_EQ(to_float16((value + from_float16(bits + 1)) / 2), bits + bits % 2);
  }
  EXPECT_EQ(from_float16(0x3c00), 1.0F);
  EXPECT_EQ(to_float16(65520.0F), 0x7c00);
  EXPECT_TRUE(std::isnan(from_float16(to_float16(NAN))));
  EXPECT_TRUE(std::isnan(from_bfloat16(to_bfloat16(NAN))));
  EXPECT_EQ(from_bfloat16(to_bfloat16(257.0F)), 256.0F);
  EXPECT_EQ(from_bfloat16(to_bfloat16(259.0F)), 260.0F);
}

TEST(Half, ADoubleJustAboveATieRoundsUp) {
  EXPECT_EQ(from_float16(to_float16(narrow_to_odd(2049.0 + 1e-9))), 2050.0F);
  EXPECT_EQ(from_float16(to_float16(narrow_to_odd(2049.0))), 2048.0F);
}

TEST(Text, SizesAreReadInBinaryAndDecimalUnits) {
  EXPECT_EQ(parse_bytes("limit", "4096"), 4096U);
  EXPECT_EQ(parse_bytes("limit", " 2GiB "), std::size_t{2} << 30);
  EXPECT_EQ(parse_bytes("limit", "1.5 mb"), 1'500'000U);
  EXPECT_EQ(parse_bytes("limit", "3k"), 3072U);
  EXPECT_EQ(parse_bytes("limit", "8.2GB"), 8'200'000'000U);
  EXPECT_EQ(parse_bytes("limit", ".3k"), 307U);
  EXPECT_EQ(parse_bytes("limit", "9223372036854775807"), std::size_t{INT64_MAX});
  EXPECT_THROW(parse_bytes("limit", "9223372036854775808"), ValueError);
  for (const char* bad : {"", "GiB", "-1", "1,5GB", "2 GiBs", "nan", "inf", "0.5", "9999999999T"}) {
    EXPECT_THROW(parse_bytes("limit", bad), ValueError) << bad;
  }
  EXPECT_EQ(format_bytes(1536), "1.50 KiB");
}

TEST(Text, QuotingEscapesControlBytes) { EXPECT_EQ(quoted("a\n\x1b"), "'a\\x0a\\x1b'"); }

TEST(SmallVector, KeepsItsValuesOnAndOffTheHeap) {
  using Vector = SmallVector<int, 2>;
  for (const Vector& original : {Vector{1}, Vector{1, 2, 3, 4, 5}}) {
    Vector copy{9, 9, 9};
    copy = original;
    const Vector moved = std::move(copy);
    EXPECT_EQ(moved, original);
  }
}

}  // namespace
}  // namespace devhal::detail
