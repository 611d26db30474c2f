devhal_test(packing SOURCES packing_test.cpp LINK devhal_graph)
