# Apart, so that the fuzzer can link it without a second copy of the runtime.
devhal_layer(kernel_parser SOURCES portable.cpp signature.cpp tokens.cpp USES core)
devhal_layer(kernel SOURCES kernel.cpp programs.cpp USES kernel_parser tensor)
