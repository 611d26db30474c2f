#include "fuzz/target.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "base/text.h"
#include "base/unicode.h"
#include "devhal/error.h"

namespace devhal::fuzz {
namespace {

const char* running = "";
std::string_view current_input;

void require_fit(bool holds, const char* property, std::string_view message) {
  if (!holds) require(false, detail::concat(property, ", unlike ", detail::quoted(message)));
}

}  // namespace

std::vector<Target> all_targets() {
  std::vector<Target> all;
  for (const auto& group : {text_targets(), file_targets(), tensor_targets()}) {
    all.insert(all.end(), group.begin(), group.end());
  }
  return all;
}

bool feed(const Target& target, std::string_view input) {
  running = target.name;
  current_input = input;
  return target.run(input);
}

void require(bool holds, std::string_view property) {
  if (holds) return;
  std::fprintf(stderr, "%s: it does not hold that %s\ninput: \"", running,
               std::string(property).c_str());
  for (const unsigned char c : current_input) {
    std::fprintf(stderr, c < ' ' || c > '~' || c == '"' || c == '\\' ? "\\%03o" : "%c", c);
  }
  std::fputs("\"\n", stderr);
  std::abort();
}

bool accepts(const std::function<void()>& call) {
  constexpr std::size_t kLongest = 4000;
  try {
    call();
    return true;
  } catch (const Error& error) {
    const std::string_view message = error.what();
    require_fit(!message.empty() && message.size() <= kLongest, "a message is short", message);
    require_fit(detail::printable(message) == message, "a message is one printable line", message);
  } catch (const std::exception& error) {
    require_fit(false, "an error is one of devhal's", error.what());
  }
  return false;
}

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), part.size() + 1));
  return part;
}

}  // namespace devhal::fuzz
