devhal_test(pool SOURCES engine_property_test.cpp pool_property_test.cpp pool_test.cpp
            LINK devhal_recorder devhal_replay)
