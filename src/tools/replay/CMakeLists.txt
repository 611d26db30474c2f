devhal_layer(
    replay SOURCES csv.cpp replay.cpp simulated_memory.cpp trace.cpp USES pool cpu_memory)
