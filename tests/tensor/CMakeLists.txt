devhal_test(tensor SOURCES tensor_test.cpp kernel_test.cpp random_programs_test.cpp values_test.cpp
            LINK devhal)
