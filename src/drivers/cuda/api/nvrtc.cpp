#include "drivers/cuda/api/nvrtc.h"

#include "base/text.h"
#include "devhal/error.h"

namespace devhal::detail::cuda::nvrtc {

Api bind(const Library& library) {
  Api api;
  DEVHAL_NVRTC_FUNCTIONS(DEVHAL_BIND_FUNCTION)
  return api;
}

void throw_failure(const char* call, Result result) {
  throw DeviceError(concat(call, " gave the error ", static_cast<unsigned>(result)));
}

}  // namespace devhal::detail::cuda::nvrtc
