#include "api/c/boundary.h"

#include <array>
#include <cstdio>
#include <string_view>

#include "base/text.h"
#include "runtime/registry.h"

namespace devhal::detail::c {
namespace {

// An array, so that a failure needs no memory, and a thread's destructors can still make calls.
thread_local std::array<char, 2048> last_error;

static_assert(DEVHAL_ASCEND == int(DeviceType::ascend) && DEVHAL_OPENCL == int(DeviceType::opencl));
static_assert(DEVHAL_INT64 == int(DType::int64) && DEVHAL_FLOAT64 == int(DType::float64));
static_assert(DEVHAL_UINT64 == int(DType::uint64) && DEVHAL_FLOAT8_E5M2 == int(DType::float8_e5m2));

devhal_status status_of(const std::exception& error) {
  if (dynamic_cast<const OutOfMemoryError*>(&error)) return DEVHAL_OUT_OF_MEMORY;
  if (dynamic_cast<const std::bad_alloc*>(&error)) return DEVHAL_OUT_OF_MEMORY;
  if (dynamic_cast<const RaceError*>(&error)) return DEVHAL_RACE;
  if (dynamic_cast<const DeviceError*>(&error)) return DEVHAL_DEVICE_ERROR;
  if (dynamic_cast<const ValueError*>(&error)) return DEVHAL_VALUE_ERROR;
  if (dynamic_cast<const TypeError*>(&error)) return DEVHAL_TYPE_ERROR;
  if (dynamic_cast<const IndexError*>(&error)) return DEVHAL_INDEX_ERROR;
  if (dynamic_cast<const OverflowError*>(&error)) return DEVHAL_OVERFLOW_ERROR;
  if (dynamic_cast<const TimeoutError*>(&error)) return DEVHAL_TIMEOUT;
  return DEVHAL_OTHER_ERROR;
}

}  // namespace

devhal_status fail(const char* function) noexcept {
  const auto note = [function](const char* message) {
    std::snprintf(last_error.data(), last_error.size(), "%s: %s", function, message);
  };
  try {
    throw;
  } catch (const std::exception& error) {
    note(error.what());
    return status_of(error);
  } catch (...) {
    note("an exception that is not a std::exception");
    return DEVHAL_OTHER_ERROR;
  }
}

void refuse_null(const char* names, std::size_t index) {
  std::string_view rest = names;
  for (; index != 0; --index) rest.remove_prefix(rest.find(',') + 1);
  throw ValueError(concat(trimmed(rest.substr(0, rest.find(','))), " is null"));
}

DType to_dtype(devhal_dtype dtype) {
  if (static_cast<std::size_t>(dtype) >= kAllDTypes.size()) {
    throw TypeError(concat(dtype, " is not a devhal_dtype"));
  }
  return static_cast<DType>(dtype);
}

Shape shape_of(const std::int64_t* extents, std::size_t rank) {
  constexpr std::size_t kMostAxes = 64;
  if (rank > kMostAxes) throw ValueError(concat(rank, " axes are more than ", kMostAxes));
  if (rank != 0) DEVHAL_REQUIRE(extents);
  return {extents, extents + rank};
}

std::vector<Region> regions_of(devhal_tensor* const* tensors, std::size_t count) {
  if (count != 0) DEVHAL_REQUIRE(tensors);
  std::vector<Region> regions;
  for (std::size_t i = 0; i < count; ++i) {
    DEVHAL_REQUIRE(tensors[i]);
    regions.push_back(tensors[i]->value);
  }
  return regions;
}

StreamGuard select(const devhal_stream* stream, Device memory) {
  if (const Device device = stream->value.device(); device != compute_device(memory)) {
    throw ValueError(concat("the stream belongs to ", device.str(), ", but this needs one of ",
                            compute_device(memory).str()));
  }
  return StreamGuard(stream->value);
}

}  // namespace devhal::detail::c

const char* devhal_last_error() { return devhal::detail::c::last_error.data(); }
const char* devhal_version() { return DEVHAL_VERSION; }
