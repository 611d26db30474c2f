devhal_test(core SOURCES history_test.cpp range_map_test.cpp use_index_test.cpp LINK devhal_core)
