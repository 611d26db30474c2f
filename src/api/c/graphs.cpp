// Graphs.

#include "api/c/boundary.h"
#include "devhal/detail/interpreter.h"

using namespace devhal;
using namespace devhal::detail::c;

struct devhal_graph {
  Graph value;
};

devhal_status devhal_graph_create(devhal_graph** graph) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(graph);
    *graph = new devhal_graph;
  });
}

devhal_status devhal_graph_free(devhal_graph* graph) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(graph);
    delete graph;
  });
}

devhal_status devhal_graph_begin(devhal_graph* graph) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(graph);
    graph->value.begin_capture();
  });
}

devhal_status devhal_graph_end(devhal_graph* graph) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(graph);
    graph->value.end_capture();
  });
}

devhal_status devhal_graph_cancel(devhal_graph* graph) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(graph);
    graph->value.cancel_capture();
  });
}

devhal_status devhal_graph_replay(const devhal_stream* stream, const devhal_graph* graph) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, graph);
    graph->value.replay(stream->value);
  });
}

devhal_status devhal_graph_nbytes(const devhal_graph* graph, std::size_t* bytes) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(graph, bytes);
    *bytes = graph->value.nbytes();
  });
}

devhal_status devhal_graph_device(const devhal_graph* graph, devhal_device_type* type,
                                  std::int32_t* id) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(graph, type, id);
    if (const std::optional<Device> device = graph->value.device()) return give(*device, type, id);
    *type = 0;
    *id = 0;
  });
}

devhal_status devhal_name_running_task(std::uintptr_t task) {
  detail::name_running_task(task);
  return DEVHAL_OK;
}
