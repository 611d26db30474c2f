#pragma once

#include <span>

namespace devhal::detail::cuda {

struct SourceFile {
  const char* name;
  const char* text;
};

/// The files of kernels/, which the build embeds.
std::span<const SourceFile> kernel_source();

}  // namespace devhal::detail::cuda
