#include "drivers/common/kernel_text.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <set>

#include "base/text.h"
#include "base/unicode.h"
#include "devhal/error.h"
#include "drivers/common/library.h"

namespace devhal::detail {

namespace common {
std::span<const SourceFile> kernel_source();  // The build writes it.
}

namespace {

constexpr std::size_t kMostLogBytes = 4000;

/// Spelled so that OpenCL does not take them for its vectors.
const char* element_type(DType dtype) {
  switch (dtype) {
    case DType::int8: return "signed char";
    case DType::bool_:  // C++ may assume that a bool's byte is 0 or 1.
    case DType::uint8: return "unsigned char";
    case DType::int16: return "short";
    case DType::uint16: return "unsigned short";
    case DType::float16: return "devhal_float16";
    default: return name(dtype);
  }
}

/// Makes the compiler's messages count the lines of `text` under a name. The blank line ends any
/// comment or backslash on the last line.
std::string numbered(const char* name, const std::string& text) {
  return concat("\n#line 1 \"<", name, ">\"\n", text, "\n\n#line 1 \"<devhal>\"\n");
}

bool in_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

bool has_word(std::string_view text, std::string_view word) {
  for (std::size_t at = text.find(word); at != text.npos; at = text.find(word, at + 1)) {
    const std::size_t end = at + word.size();
    if ((at == 0 || !in_word(text[at - 1])) && (end == text.size() || !in_word(text[end])))
      return true;
  }
  return false;
}

/// " at line 2 of its body:\n  ...", from the first such place in a log, or nothing.
std::string first_place(const KernelSource& source, std::string_view log) {
  for (std::size_t at = log.find('<'); at != log.npos; at = log.find('<', at + 1)) {
    for (const auto& [part, text] : {std::pair{"body", &source.body}, {"header", &source.header}}) {
      const std::string file = concat("<", part, ">");
      const std::size_t digits = at + file.size() + 1;  // After a colon or a parenthesis.
      if (!log.substr(at).starts_with(file) || digits >= log.size()) continue;
      std::size_t line = 0;
      std::from_chars(log.data() + digits, log.data() + log.size(), line);
      const std::vector<std::string> lines = split(*text, '\n');
      if (line == 0 || line > lines.size()) continue;
      return concat(", at line ", line, " of its ", part, ":\n    ",
                    trimmed(lines[line - 1]).substr(0, kMostLogBytes));
    }
  }
  return ":";
}

}  // namespace

std::string file_text(std::span<const SourceFile> files, std::string_view name) {
  const auto file = std::ranges::find_if(files, [&](SourceFile each) { return each.name == name; });
  return concat("\n#line 1 \"<devhal/", name, ">\"\n", file->text);
}

std::string shared_text(std::string_view name) { return file_text(common::kernel_source(), name); }

std::string opening(const KernelSource& source, const char* target) {
  std::string directives;
  bool continues = false;
  for (const std::string& line : split(source.header, '\n')) {
    const std::string_view text = trimmed(line);
    const std::string_view word = text.starts_with('#') ? trimmed(text.substr(1)) : "";
    constexpr std::array kRepeated = {"include", "if", "el", "endif"};
    const bool repeated = continues || std::ranges::any_of(kRepeated, [&](const char* start) {
                            return word.starts_with(start);
                          });
    continues = repeated && text.ends_with('\\');
    directives += concat(repeated ? text : "", "\n");
  }
  return concat("#define ", target, " 1\n", source.own_body ? "#define DEVHAL_OWN_BODY 1\n" : "",
                has_word(directives, "include") ? numbered("header", directives) : "");
}

std::string user_declarations(const KernelSource& source) {
  std::string text = "\n";
  std::set<char> declared;
  for (const KernelParameter& parameter : source.parameters) {
    if (parameter.type_letter == 0 || !declared.insert(parameter.type_letter).second) continue;
    text += concat("typedef ", element_type(parameter.dtype), " ",
                   std::string(1, parameter.type_letter), ";\n");
  }
  return text + numbered("header", source.header);
}

std::string user_body(const KernelSource& source) { return numbered("body", source.body); }

std::string type_of(const KernelParameter& parameter) {
  if (parameter.is_tensor()) {
    return concat(parameter.is_written() ? "" : "const ", element_type(parameter.dtype));
  }
  const bool half = parameter.dtype == DType::float16 || parameter.dtype == DType::bfloat16;
  return half ? "float" : element_type(parameter.dtype);
}

std::string for_parameters(const KernelSource& source, const ParameterText& text) {
  std::string list;
  for (std::size_t i = 0; i < source.parameters.size(); ++i) {
    list += text(source.parameters[i], i) + ", ";
  }
  return numbered("signature", list);
}

std::string parameter_list(const KernelSource& source, const char* space) {
  return for_parameters(source, [&](const KernelParameter& parameter, std::size_t /*index*/) {
    if (!parameter.is_tensor()) return concat(type_of(parameter), " ", parameter.name);
    return concat(space, type_of(parameter), source.overlapping ? "* " : "* __restrict ",
                  parameter.name);
  });
}

std::string argument_list(const KernelSource& source) {
  return for_parameters(source, [](const KernelParameter& parameter, std::size_t /*index*/) {
    return parameter.name;
  });
}

bool mentions_any(const KernelSource& source, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) {
    return has_word(source.header, word) || has_word(source.body, word);
  });
}

std::string as_written(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const std::size_t comma = text.starts_with("DEVHAL_MATH") ? text.find(',') : text.npos;
    if (const std::size_t name = std::size("DEVHAL_MATH1"); comma != text.npos && comma > name) {
      plain += concat(text.substr(name, comma - name), "(");
      text.remove_prefix(comma + 1);
    } else if (text.starts_with(kUserPrefix)) {
      text.remove_prefix(kUserPrefix.size());
    } else {
      plain += text[0];
      text.remove_prefix(1);
    }
  }
  return plain;
}

void refuse_source(const KernelSource& source, std::string_view compiler, std::string_view log) {
  throw ValueError(printable(concat(source.name, ": ", compiler, " cannot compile the kernel",
                                    as_written(first_place(source, log)), "\n",
                                    as_written(trimmed(log.substr(0, kMostLogBytes)))),
                             "\n\t"));
}

}  // namespace devhal::detail
