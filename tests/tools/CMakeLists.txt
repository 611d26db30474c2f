target_sources(pool_test PRIVATE recorder_test.cpp)
target_sources(runtime_test PRIVATE names_of_work_test.cpp races_test.cpp snapshot_test.cpp
                                    timeline_test.cpp)
# Reports must name lines of the tests.
set_source_files_properties(names_of_work_test.cpp races_test.cpp TARGET_DIRECTORY runtime_test
                            PROPERTIES COMPILE_OPTIONS -g1)
