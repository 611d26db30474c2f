// What the OpenCL loader calls in a layer.

#include "layer.h"

#include <algorithm>
#include <cstring>

using namespace strict;

cl_int strict::answer(const void* value, std::size_t size, std::size_t room, void* to,
                      std::size_t* needed) {
  if (needed != nullptr) *needed = size;
  if (to != nullptr && room < size) return CL_INVALID_VALUE;
  if (to != nullptr) std::memcpy(to, value, size);
  return CL_SUCCESS;
}

EXPORTED cl_int clGetLayerInfo(cl_layer_info what, std::size_t room, void* to,
                               std::size_t* needed) {
  const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
  if (what != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
  return answer(&version, sizeof version, room, to, needed);
}

EXPORTED cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch* below, cl_uint* own_entries,
                            const cl_icd_dispatch** table) {
  next = below;
  static cl_icd_dispatch own{};
  override_calls(own);
  *own_entries = std::min<cl_uint>(entries, sizeof own / sizeof(void*));
  *table = &own;
  return CL_SUCCESS;
}
