target_sources(runtime_test PRIVATE failures_test.cpp streams_test.cpp)
