#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace devhal::fuzz {

/// Feeds one parser, and ends the process if a property does not hold.
struct Target {
  const char* name;
  /// Returns whether the parser took the input.
  bool (*run)(std::string_view input);
  std::vector<std::string> seeds;
};

std::vector<Target> text_targets();
std::vector<Target> file_targets();
std::vector<Target> tensor_targets();
std::vector<Target> all_targets();

/// Runs a target. A failure shows the input.
bool feed(const Target& target, std::string_view input);

void require(bool holds, std::string_view property);
/// False if `call` throws. It must be one of devhal's errors, with one short, printable line.
bool accepts(const std::function<void()>& call);

/// Cuts off the text up to the separator, which is dropped.
std::string_view take_until(std::string_view& text, char separator);

}  // namespace devhal::fuzz
