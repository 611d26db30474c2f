devhal_layer(sharing
  SOURCES blocks.cpp fork.cpp holdings.cpp janitor.cpp receive.cpp segments.cpp
  USES runtime ipc)
add_subdirectory(ipc)
