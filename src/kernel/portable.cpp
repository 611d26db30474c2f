#include "kernel/portable.h"

#include <algorithm>
#include <set>
#include <span>

#include "base/text.h"
#include "devhal/error.h"
#include "kernel/tokens.h"

namespace devhal::detail {
namespace {

// Each list has a space on both sides of every word.
constexpr std::string_view kKeywords =
    " bool break case char const continue default do double else enum false float for goto if "
    "inline int long return short signed sizeof static struct switch true typedef union unsigned "
    "void volatile while defined i once INFINITY NAN M_PI ";
constexpr std::string_view kCalls =
    " for_lanes sum_over max_over min_over group_array group_barrier load store min max ";
constexpr std::string_view kUnary =
    " exp exp2 expm1 log log2 log10 log1p sqrt rsqrt cbrt sin cos tan asin acos atan sinh cosh "
    "tanh erf erfc lgamma fabs floor ceil trunc round rint isnan isinf isfinite ";
constexpr std::string_view kBinary = " pow hypot atan2 copysign fmod fmin fmax ";
constexpr std::string_view kAssignments = " = += -= *= /= %= &= |= ^= <<= >>= ++ -- ";

bool is_in(std::string_view list, std::string_view word) {
  return list.find(concat(" ", word, " ")) != list.npos;
}

using Tokens = std::span<const Token>;

/// Empty beyond either end.
std::string_view text_at(Tokens tokens, std::size_t i) {
  return i < tokens.size() ? tokens[i].text : std::string_view();
}

/// The statement of the `for_lanes` or `once` that `tokens` begin with, up to any `else`.
Tokens lane_loop(Tokens tokens) {
  const auto last = std::ranges::find_if(tokens, [&](const Token& token) {
    return token.depth <= tokens[0].depth && (token.text == ";" || token.text == "}");
  });
  return {tokens.begin(), last};
}

/// A name that the loop assigns to and nowhere seems to declare, or null.
const Token* outer_target(Tokens loop) {
  std::set<std::string_view> own;
  for (std::size_t i = 1; i < loop.size(); ++i) {
    const std::string_view before = loop[i - 1].text;
    if (!loop[i].is_word() || before == "." || before == ">") continue;
    const bool follows_type = loop[i - 1].is_word() && !is_in(" else do once ", before);
    if (follows_type || before == "," || before == "*" || text_at(loop, i - 2) == "for_lanes") {
      own.insert(loop[i].text);
    }
    const std::string_view after = text_at(loop, i + 1);
    const bool stepped = (before == "++" || before == "--") && after != "[";
    if ((stepped || is_in(kAssignments, after)) && !own.contains(loop[i].text)) return &loop[i];
  }
  return nullptr;
}

/// On the CPU such a body would work, and on a GPU each lane would change its own copy.
void refuse_shared_variables(const KernelSource& source, Tokens body) {
  for (std::size_t i = 0; i < body.size(); ++i) {
    if (body[i].text != "for_lanes" && body[i].text != "once") continue;
    const Tokens loop = lane_loop(body.subspan(i));
    const Token* target = outer_target(loop);
    if (target != nullptr && std::ranges::count(body.first(i), target->text, &Token::text) != 0) {
      const auto line = std::count(source.body.data(), &target->text.front(), '\n') + 1;
      throw ValueError(concat(source.name, ": line ", line, " of its body assigns to ",
                              target->text.substr(0, 100), ", which is declared outside that ",
                              body[i].text,
                              ", so the other lanes would not see it; use sum_over, max_over, ",
                              "min_over or a group_array, or declare it inside"));
    }
    i += loop.size();
  }
}

/// What takes the place of a math function's name and bracket, or "". C's `expf` counts as `exp`.
std::string math_call(std::string_view word) {
  for (const std::string_view name :
       {word, word.substr(0, word.size() - int{word.ends_with('f')})}) {
    const int count = is_in(kUnary, name) ? 1 : is_in(kBinary, name) ? 2 : name == "fma" ? 3 : 0;
    if (count != 0) return concat("DEVHAL_MATH", count, "(", name, ",");
  }
  return "";
}

class Rewriter {
 public:
  Rewriter(const KernelSource& source, Tokens header) {
    for (const KernelParameter& parameter : source.parameters) letters_ += parameter.type_letter;
    for (std::size_t i = 1; i < header.size(); ++i) {
      const std::string_view word = header[i].text, before = header[i - 1].text;
      const bool names_target = is_in(" DEVHAL_CPU DEVHAL_CUDA DEVHAL_OPENCL ", word);
      if (names_target || (before == "#" && word == "include")) renames_ = false;
      const bool begins_function = header[i].depth == 0 && is_keyword(before) && before != "return";
      if (begins_function || before == "define") defined_.insert(word);
    }
  }

  bool renames() const { return renames_; }

  std::string rewrite(std::string_view text, Tokens tokens, bool is_header) const {
    std::string result;
    const char* copied = text.data();
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      result.append(copied, &tokens[i].text.front());
      const bool global = is_header && tokens[i].depth == 0;
      if (const std::string call = is_our_call(tokens, i) ? math_call(tokens[i].text) : "";
          !call.empty()) {
        result += call;
        result.append(tokens[i].text.end(), tokens[i + 1].text.begin());
        ++i;
      } else {
        result += global && tokens[i].text == "const" && renames_ ? "DEVHAL_CONSTANT"
                                                                  : replacement(tokens, i);
      }
      copied = tokens[i].text.data() + tokens[i].text.size();
    }
    return result.append(copied, text.data() + text.size());
  }

 private:
  bool is_our_call(Tokens tokens, std::size_t i) const {
    return renames_ && text_at(tokens, i + 1) == "(" && !defined_.contains(tokens[i].text);
  }

  std::string replacement(Tokens tokens, std::size_t i) const {
    std::string word(tokens[i].text);
    if (tokens[i].is_number()) {  // OpenCL's `long long` has 128 bits.
      if (const std::size_t at = lower_case(word).find("ll"); at != word.npos) word.erase(at, 1);
      return word;
    }
    if (word == "long" && text_at(tokens, i - 1) == "long") return "";
    const bool directive = text_at(tokens, i - 1) == "#" && text_at(tokens, i - 2) != "#";
    const bool letter = word.size() == 1 && letters_.find(word) != word.npos;
    if (!renames_ || !tokens[i].is_word() || directive || letter || is_keyword(word)) return word;
    if (is_our_call(tokens, i) && is_in(kCalls, word)) return word;
    if (is_our_call(tokens, i) && word == "abs") return "devhal_abs";
    return concat(kUserPrefix, word);
  }

  std::string letters_;
  std::set<std::string_view> defined_;  ///< By the header, perhaps in place of a function of ours.
  bool renames_ = true;
};

}  // namespace

bool is_keyword(std::string_view word) {
  return is_in(kKeywords, word) || word.starts_with("devhal_") || word.starts_with("DEVHAL_") ||
         word.starts_with("__") || word == "_Pragma" ||
         std::ranges::any_of(kAllDTypes, [&](DType dtype) { return word == name(dtype); });
}

void make_portable(KernelSource& source) {
  if (source.own_body) return;
  const std::vector<Token> header = tokens_of(source.header), body = tokens_of(source.body);
  if (source.grid == GridKind::groups) refuse_shared_variables(source, body);
  const Rewriter rewriter(source, header);
  std::string new_header = rewriter.rewrite(source.header, header, true);
  source.body = rewriter.rewrite(source.body, body, false);
  source.header = std::move(new_header);
  if (!rewriter.renames()) return;
  for (KernelParameter& parameter : source.parameters) parameter.name.insert(0, kUserPrefix);
}

}  // namespace devhal::detail
