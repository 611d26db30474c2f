devhal_layer(exchange
  SOURCES dlpack.cpp export.cpp import.cpp imports.cpp
  USES tensor)
