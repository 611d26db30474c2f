#include "kernel/signature.h"

#include <algorithm>
#include <optional>

#include "base/text.h"
#include "devhal/error.h"
#include "kernel/portable.h"
#include "kernel/tokens.h"

namespace devhal::detail {
namespace {

using Role = KernelParameter::Role;

constexpr std::size_t kLongestName = 100;

bool is_capital(char c) { return c >= 'A' && c <= 'Z'; }

std::optional<DType> dtype_named(std::string_view word) {
  if (word == "float") return DType::float32;
  if (word == "double") return DType::float64;
  if (word == "int") return DType::int32;
  for (const DType dtype : kAllDTypes) {
    if (word == name(dtype)) return dtype;
  }
  return {};
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text), rest_(trimmed(text)) {}

  Signature parse() {
    signature_.name = word("the kernel's name");
    expect('(');
    if (!accept(')')) {
      do {
        add_parameter();
      } while (accept(','));
      expect(')');
    }
    if (!rest_.empty()) refuse("expected nothing after the parameters, ", found());
    for (const KernelParameter& parameter : signature_.parameters) {
      if (parameter.name.size() == 1 && signature_.type_letters.find(parameter.name) != npos) {
        refuse(parameter.name, " names both a type and a parameter");
      }
    }
    return std::move(signature_);
  }

 private:
  static constexpr std::size_t npos = std::string::npos;

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    throw ValueError(concat("Kernel: in the signature ", quoted(text_), ", ", parts...));
  }
  std::string found() const { return rest_.empty() ? "but it ends" : "but found " + quoted(rest_); }

  bool accept(char mark) {
    if (!rest_.starts_with(mark)) return false;
    rest_ = trimmed(rest_.substr(1));
    return true;
  }
  void expect(char mark) {
    if (!accept(mark)) refuse("expected '", std::string(1, mark), "', ", found());
  }

  std::string word(const char* expected) {
    if (rest_.empty() || !Token::begins_word(rest_[0]))
      refuse("expected ", expected, ", ", found());
    std::string word(rest_.begin(), std::ranges::find_if_not(rest_, Token::continues_word));
    if (word.size() > kLongestName) refuse("a name is longer than ", kLongestName, " characters");
    rest_ = trimmed(rest_.substr(word.size()));
    return word;
  }

  void read_type(const std::string& type, KernelParameter& parameter) {
    std::string& letters = signature_.type_letters;
    if (type.size() == 1 && is_capital(type[0])) {
      parameter.type_letter = type[0];
      if (letters.find(type) == npos) letters += type;
      if (letters.size() <= Signature::kMostTypeLetters) return;
      refuse("there are more than ", Signature::kMostTypeLetters, " type letters");
    }
    const std::optional<DType> dtype = dtype_named(type);
    if (!dtype) {
      refuse(quoted(type), " is not a type; use float, double, int, a dtype's name such as int64, ",
             "or one capital letter");
    }
    if (!has_casts(*dtype))
      refuse("kernels do not know ", type, "; pass a view() of another dtype");
    parameter.dtype = *dtype;
  }

  void require_free(const std::string& name) const {
    if (is_keyword(name)) {
      refuse("the name ", name, " is reserved in a kernel; choose another");
    }
    if (std::ranges::count(signature_.parameters, name, &KernelParameter::name) != 0) {
      refuse("two parameters are named ", name);
    }
  }

  void add_parameter() {
    if (signature_.parameters.size() == Signature::kMostParameters) {
      refuse("there are more than ", Signature::kMostParameters, " parameters");
    }
    std::string type = word("a parameter's type");
    const bool is_const = type == "const", is_out = type == "out";
    if (is_const || is_out) type = word("a parameter's type");
    KernelParameter parameter;
    read_type(type, parameter);
    if (accept('*'))
      parameter.role = is_const ? Role::read : is_out ? Role::overwrite : Role::update;
    parameter.name = word("a parameter's name");
    require_free(parameter.name);
    if (is_out && !parameter.is_tensor()) refuse("only a tensor can be out; write out ", type, "*");
    signature_.parameters.push_back(std::move(parameter));
  }

  std::string_view text_;
  std::string_view rest_;
  Signature signature_;
};

}  // namespace

Signature parse_signature(std::string_view text) { return Parser(text).parse(); }

}  // namespace devhal::detail
