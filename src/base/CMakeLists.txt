devhal_layer(base
  SOURCES files.cpp last_error.cpp spin.cpp text.cpp)
