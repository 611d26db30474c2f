#pragma once

#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "core/kernel.h"
#include "drivers/common/kernel_source.h"

// The parts of a user's kernel that every driver writes in the same way. A driver's program is
// `opening`, its own target.inc, `shared_text`, its own groups.inc, `user_declarations`, and then a
// function around `user_body`.

namespace devhal::detail {

/// The text of one of a driver's embedded files.
std::string file_text(std::span<const SourceFile> files, std::string_view name);
/// The same for a file in drivers/common/kernels.
std::string shared_text(std::string_view name);

/// Defines the `target`'s macro, and repeats the header's includes, which must be outside the
/// namespace that C++ puts the header in.
std::string opening(const KernelSource& source, const char* target);
/// The types that the letters stand for, then the header.
std::string user_declarations(const KernelSource& source);
std::string user_body(const KernelSource& source);

/// A tensor's element, with `const` if it is only read; or a number's type.
std::string type_of(const KernelParameter& parameter);
/// Each parameter's text, and a comma after each.
using ParameterText = std::function<std::string(const KernelParameter&, std::size_t index)>;
std::string for_parameters(const KernelSource& source, const ParameterText& text);
/// A list for a function, in which each tensor is a pointer after `space`. It ends with a comma.
std::string parameter_list(const KernelSource& source, const char* space = "");
/// Their names, for a call. It ends with a comma.
std::string argument_list(const KernelSource& source);

/// Whether the header or the body has one of these identifiers.
bool mentions_any(const KernelSource& source, std::initializer_list<std::string_view> words);

/// Text with names and calls as the user wrote them, for messages. See `make_portable`.
std::string as_written(std::string_view text);

/// Throws ValueError, with the user's line that the compiler's `log` names first.
[[noreturn]] void refuse_source(const KernelSource& source, std::string_view compiler,
                                std::string_view log);

}  // namespace devhal::detail
