devhal_layer(graph SOURCES graph.cpp packing.cpp recorder.cpp recording.cpp USES runtime)
