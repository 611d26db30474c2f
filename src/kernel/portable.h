#pragma once

#include <string_view>

#include "core/kernel.h"

// Makes a portable body mean the same to every compiler, each of which has words and functions of
// its own.

namespace devhal::detail {

/// Whether a body cannot use the word as a name: it is C's, a dtype's, or ours.
bool is_keyword(std::string_view word);

/// Gives each name that the manual does not list `kUserPrefix`, so that it collides with nothing
/// and finds nothing of one target's. Has math functions convert their arguments, `long long` mean
/// 64 bits, and the header's constants live where the target keeps those. Lines keep their numbers.
///
/// A target's own body is left as it is, and so are the names beside a header that is written for
/// particular targets. Throws ValueError if a group's lanes assign to a variable that they share.
void make_portable(KernelSource& source);

}  // namespace devhal::detail
