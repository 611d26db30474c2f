devhal_layer(recorder SOURCES snapshot/recorder.cpp snapshot/contents.cpp USES pool)
devhal_layer(tools
  SOURCES dump/dump.cpp dump/npy.cpp dump/store.cpp races/checker.cpp races/strands.cpp
          races/report.cpp sites/call_site.cpp sites/native_code.cpp snapshot/json.cpp
          snapshot/snapshot.cpp timeline/chart.cpp timeline/chrome_json.cpp
          timeline/device_times.cpp timeline/observer.cpp timeline/ranges.cpp
          timeline/recording.cpp timeline/summary.cpp timeline/trace.cpp timeline/work_timer.cpp
  USES exchange recorder)
add_subdirectory(replay)
