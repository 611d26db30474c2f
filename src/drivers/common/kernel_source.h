#pragma once

#include <span>

namespace devhal::detail {

/// A file of kernels that are compiled at run time. See `devhal_embed_kernels`.
struct SourceFile {
  const char* name;
  const char* text;
};

}  // namespace devhal::detail
