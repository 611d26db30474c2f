#include "drivers/opencl/api/clblast.h"

#include "base/text.h"
#include "devhal/error.h"
#include "drivers/common/signals.h"

namespace devhal::detail::opencl::clblast {
namespace {

Api bind(const Library& library) {
  Api api;
  DEVHAL_CLBLAST_FUNCTIONS(DEVHAL_BIND_FUNCTION)
  return api;
}

std::optional<Api> load() {
  const std::string chosen = environment("DEVHAL_CLBLAST");
  if (lower_case(chosen) == "none") return {};
  const SignalGuard signals;
  std::string why;
  const std::optional<Library> library =
      Library::open(chosen.empty() ? "libclblast.so.1" : chosen, &why);
  if (!library && chosen.empty()) return {};
  if (library && library->find("CLBlastSgemm") != nullptr) return bind(*library);
  throw DeviceError(concat("DEVHAL_CLBLAST=", quoted(chosen), " is not CLBlast",
                           library ? "" : concat(" (", why, ")"),
                           "; name its shared library, or 'none'"));
}

}  // namespace

const Api* api() {
  static const std::optional<Api> loaded = load();
  return loaded ? &*loaded : nullptr;
}

void throw_failure(const char* call, Result result) {
  const auto status = static_cast<cl::Result>(result);  // CLBlast passes OpenCL's codes on.
  if (cl::is_lack_of_memory(status)) cl::throw_failure(call, status);
  throw DeviceError(concat(call, " gave ", cl::describe(status),
                           "; with DEVHAL_CLBLAST=none, devhal uses its own kernel"));
}

}  // namespace devhal::detail::opencl::clblast
