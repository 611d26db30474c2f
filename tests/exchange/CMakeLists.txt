devhal_test(dlpack SOURCES dlpack_test.cpp LINK devhal)
