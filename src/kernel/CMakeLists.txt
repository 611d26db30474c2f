devhal_layer(kernel SOURCES kernel.cpp programs.cpp signature.cpp USES tensor)
