devhal_layer(graph SOURCES builder.cpp graph.cpp packing.cpp replayer.cpp USES runtime)
