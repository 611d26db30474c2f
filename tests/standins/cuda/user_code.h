#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "standins/cuda/user_kernel.h"

// Turns the text of a user's kernel into code for the host. Nothing here needs the lock.

namespace standin::cuda {

/// The symbol of the user's kernel that `source` defines. Empty for the source of built-in ops.
std::string user_symbol(std::string_view source);

struct UserCode {
  std::string library;  ///< A shared library in hexadecimal. Empty if a compiler refused.
  std::string log;
};

/// The real NVRTC must accept the source with these options, and then the host's compiler.
UserCode compile_user_code(const std::string& source, const std::vector<std::string>& options);

/// Loads `UserCode::library` for the life of the process. Null if it is damaged.
const UserKernel* load_user_code(std::string_view library);

}  // namespace standin::cuda
