devhal_test(tensor SOURCES tensor_test.cpp random_programs_test.cpp storage_dtypes_test.cpp
            LINK devhal)
