#include "drivers/cuda/api/cublas.h"

#include "base/text.h"
#include "devhal/error.h"
#include "drivers/common/calls.h"
#include "drivers/cuda/api/toolkit.h"

namespace devhal::detail::cuda::cublas {

const Api& api() {
  static const Api loaded = [] {
    const Library library = open_toolkit_library(kCublas, cu::api().version);
    Api api;
    DEVHAL_CUBLAS_FUNCTIONS(DEVHAL_BIND_FUNCTION)
    Function<const char*(Result)> status_name{"cublasGetStatusName"};
    library.bind(status_name);
    api.cublasGetStatusName = status_name.attempt;
    return api;
  }();
  return loaded;
}

void throw_failure(const char* call, Result result) {
  const std::string what = concat(call, " gave ", api().cublasGetStatusName(result), " (",
                                  static_cast<unsigned>(result), ")");
  if (result == Result::alloc_failed || result == Result::not_initialized) {
    throw_out_of_memory(what +
                        "; if the GPU is full, free some memory or set a lower memory_limit");
  }
  throw DeviceError(what);
}

}  // namespace devhal::detail::cuda::cublas
