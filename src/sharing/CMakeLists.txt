devhal_layer(sharing
  SOURCES blocks.cpp fork.cpp state.cpp sweeper.cpp reaper.cpp receive.cpp segments.cpp
  USES runtime ipc)
add_subdirectory(ipc)
