devhal_layer(base
  SOURCES address_space.cpp affinity.cpp files.cpp last_error.cpp lifecycle.cpp names.cpp parse.cpp scratch_file.cpp spin.cpp
          text.cpp ticks.cpp unicode.cpp)
