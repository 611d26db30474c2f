devhal_layer(replay SOURCES replay.cpp simulated_memory.cpp workload.cpp USES pool cpu_memory)
