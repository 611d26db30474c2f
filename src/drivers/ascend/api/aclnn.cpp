#include "drivers/ascend/api/aclnn.h"

#include "base/text.h"
#include "devhal/error.h"
#include "drivers/common/signals.h"

namespace devhal::detail::ascend::aclnn {
namespace {

std::optional<Library> find(const char* name, std::string* why = nullptr) {
  if (auto library = Library::loaded(name)) return library;
  if (auto library = Library::open(acl::api().folder + name, why)) return library;
  return Library::open(name);
}

Library require(const char* name) {
  std::string why;
  if (const auto library = find(name, &why)) return *library;
  throw DeviceError(concat("CANN's operators were not found (", why,
                           "); install its kernel package for this chip, and source set_env.sh"));
}

/// Later releases split the operators over several libraries, which must not be mixed with the old.
std::vector<Library> operator_libraries() {
  if (const auto old = Library::loaded("libopapi.so")) return {*old};
  const auto math = find("libopapi_math.so");
  if (const auto nn = math ? find("libopapi_nn.so") : std::nullopt) return {*math, *nn};
  return {require("libopapi.so")};
}

Api load() {
  const SignalGuard signals;
  Api api;
  const Library library = require("libnnopbase.so");
  DEVHAL_ACLNN_FUNCTIONS(DEVHAL_BIND_FUNCTION)
  library.bind(api.aclCreateTensor);
  library.bind(api.aclCreateScalar);
  library.bind(api.aclCreateIntArray);

  const std::vector<Library> operators = operator_libraries();
  const auto bind = [&](auto& op) {
    const Library& home = operators[0].find(op.run.name) ? operators[0] : operators.back();
    home.bind(op.plan);
    home.bind(op.run);
  };
#define DEVHAL_BIND_OPERATOR(symbol, ...) bind(api.symbol);
  DEVHAL_ACLNN_OPERATORS(DEVHAL_BIND_OPERATOR)
  return api;
}

}  // namespace

const Api& api() {
  static const Api loaded = load();
  return loaded;
}

}  // namespace devhal::detail::ascend::aclnn
