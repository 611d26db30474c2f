devhal_test(packing SOURCES packing_test.cpp LINK devhal_graph)
target_sources(runtime_test PRIVATE graph_test.cpp)
