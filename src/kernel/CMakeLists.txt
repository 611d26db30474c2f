devhal_layer(kernel SOURCES kernel.cpp portable.cpp programs.cpp signature.cpp tokens.cpp USES tensor)
