devhal_layer(pool SOURCES arena.cpp arenas.cpp backing.cpp heap.cpp heap_pages.cpp stats.cpp
                            policy.cpp pool.cpp supply.cpp supply_pages.cpp
                            supply_release.cpp supply_segments.cpp validate.cpp
                            recorder.cpp survey.cpp
             USES core)
# The walk to a native call site passes through these.
set_source_files_properties(pool.cpp recorder.cpp PROPERTIES COMPILE_OPTIONS -fno-omit-frame-pointer)
