devhal_layer(stream
  SOURCES backlog.cpp capture.cpp device_state.cpp drains.cpp failures.cpp gaps.cpp
          host_reads.cpp host_wait.cpp issuer.cpp markers.cpp poison.cpp progress.cpp stream_state.cpp submit.cpp task_queue.cpp
          task_thread.cpp wait.cpp watches.cpp work.cpp
  USES pool drivers)
