devhal_layer(base
  SOURCES files.cpp last_error.cpp lifecycle.cpp spin.cpp text.cpp ticks.cpp unicode.cpp)
