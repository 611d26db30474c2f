target_sources(pool_test PRIVATE recorder_test.cpp)
target_sources(runtime_test PRIVATE names_of_work_test.cpp races_test.cpp snapshot_test.cpp
                                    timeline_test.cpp)
# Reports must name lines of the tests. addr2line 2.40 misses inlined calls in Clang's DWARF 5.
set_source_files_properties(names_of_work_test.cpp races_test.cpp TARGET_DIRECTORY runtime_test
                            PROPERTIES COMPILE_OPTIONS "-gdwarf-4;-g1")
