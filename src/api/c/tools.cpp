// Traces and memory snapshots.

#include <memory>

#include "api/c/boundary.h"

using namespace devhal;
using namespace devhal::detail::c;

struct devhal_trace {
  Trace value;
};
struct devhal_trace_range {
  TraceRange value;
};

devhal_status devhal_trace_start(const char* path, std::size_t limit, devhal_trace** trace) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(path, trace);
    *trace = new devhal_trace{Trace(path, limit == 0 ? Trace::kDefaultLimit : limit)};
  });
}

devhal_status devhal_trace_stop(devhal_trace* trace, double timeout) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(trace);
    const std::unique_ptr<devhal_trace> owned(trace);
    owned->value.stop(timeout_of(timeout));
  });
}

devhal_status devhal_trace_range_begin(const char* label, devhal_trace_range** range) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(label, range);
    *range = new devhal_trace_range{TraceRange(label)};
  });
}

devhal_status devhal_trace_range_end(devhal_trace_range* range) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(range);
    delete range;
  });
}

devhal_status devhal_save_memory_snapshot(const char* path) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(path);
    save_memory_snapshot(path);
  });
}
