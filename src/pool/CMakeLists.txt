devhal_layer(pool
  SOURCES arena.cpp arenas.cpp backing.cpp heap.cpp heap_pages.cpp occupancy.cpp policy.cpp pool.cpp
          presence.cpp reservation.cpp side_heaps.cpp sleep.cpp stats.cpp sub_pool.cpp supply.cpp
          supply_pages.cpp supply_release.cpp supply_segments.cpp validate.cpp
  USES core)
# The walk to a native call site passes through them.
set_source_files_properties(pool.cpp reservation.cpp sleep.cpp sub_pool.cpp
                            PROPERTIES COMPILE_OPTIONS -fno-omit-frame-pointer)
