#include "drivers/cpu/scratch.h"

#include "core/text.h"
#include "devhal/error.h"

namespace devhal::detail::cpu {

void throw_no_scratch(Op op, std::int64_t bytes) {
  throw OutOfMemoryError(concat(name(op), ": the system refused ",
                                format_bytes(static_cast<std::size_t>(bytes)),
                                " of working memory; free some tensors or call empty_cache()"));
}

}  // namespace devhal::detail::cpu
