devhal_test(pool SOURCES recorder_test.cpp host_memory_test.cpp pool_property_test.cpp pool_test.cpp
                         engine_property_test.cpp
            LINK devhal_recorder devhal_replay)
