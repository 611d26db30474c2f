devhal_layer(stream
  SOURCES device_state.cpp drains.cpp failures.cpp host_reads.cpp kernels.cpp markers.cpp
          op_cache.cpp poison.cpp stream_state.cpp stream_waits.cpp wait.cpp work.cpp
  USES pool)
