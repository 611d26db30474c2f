add_executable(pool_bench footprint.cpp gpu_pages.cpp main.cpp pairs.cpp resident.cpp
                          torch_model.cpp workloads.cpp)
target_link_libraries(pool_bench PRIVATE devhal_replay devhal)
set_target_properties(pool_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
