// Devices, settings and statistics.

#include <algorithm>
#include <cstdio>

#include "api/c/boundary.h"

using namespace devhal;
using namespace devhal::detail;
using namespace devhal::detail::c;

namespace {

Settings with(const char* key, const char* value) {
  Settings settings;
  settings.set(key, value);
  return settings;
}

}  // namespace

devhal_status devhal_current_device(devhal_device_type* type, std::int32_t* id) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(type, id);
    give(current_device(), type, id);
  });
}

devhal_status devhal_set_device(devhal_device_type type, std::int32_t id) {
  return guarded(__func__, [&] { set_device(device_of(type, id)); });
}

devhal_status devhal_device_count(devhal_device_type type, std::int32_t* count) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(count);
    const DeviceType checked = device_of(type, 0).type();
    *count = is_available(checked) ? device_count(checked) : 0;
  });
}

devhal_status devhal_device_name(devhal_device_type type, std::int32_t id, char* name,
                                 std::size_t size) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(name);
    std::snprintf(name, size, "%s", device_properties(device_of(type, id)).name.c_str());
  });
}

devhal_status devhal_device_synchronize(devhal_device_type type, std::int32_t id, double timeout) {
  return guarded(__func__, [&] { synchronize(device_of(type, id), timeout_of(timeout)); });
}

devhal_status devhal_configure(const char* key, const char* value) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(key, value);
    configure(with(key, value));
  });
}

devhal_status devhal_configure_device(devhal_device_type type, std::int32_t id, const char* key,
                                      const char* value) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(key, value);
    configure(with(key, value), device_of(type, id));
  });
}

devhal_status devhal_memory_stats(devhal_device_type type, std::int32_t id, std::size_t* values,
                                  std::size_t count) {
  return guarded(__func__, [&] { give(memory_stats(device_of(type, id)), values, count); });
}

devhal_status devhal_memory_info(devhal_device_type type, std::int32_t id, std::size_t* free_bytes,
                                 std::size_t* total_bytes) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(free_bytes, total_bytes);
    const MemoryInfo info = memory_info(device_of(type, id));
    *free_bytes = info.free;
    *total_bytes = info.total;
  });
}

devhal_status devhal_reset_peaks(devhal_device_type type, std::int32_t id) {
  return guarded(__func__, [&] {
    reset_peak_allocated(device_of(type, id));
    reset_peak_reserved(device_of(type, id));
  });
}

devhal_status devhal_empty_cache(devhal_device_type type, std::int32_t id) {
  return guarded(__func__, [&] { empty_cache(device_of(type, id)); });
}
