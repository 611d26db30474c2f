target_sources(tensor_test PRIVATE kernel_test.cpp)
