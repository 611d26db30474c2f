#pragma once

#include <array>
#include <charconv>
#include <concepts>
#include <string>
#include <string_view>

namespace devhal::detail {

/// A base for the writers of large files: appends text and integers, with no temporaries.
class TextBuilder {
 protected:
  template <class... Parts>
  void put(const Parts&... parts) {
    (put_one(parts), ...);
  }

  std::string text_;

 private:
  void put_one(std::string_view text) { text_ += text; }
  void put_one(std::integral auto number) {
    std::array<char, 24> digits{};
    put_one(
        std::string_view(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr));
  }
};

}  // namespace devhal::detail
