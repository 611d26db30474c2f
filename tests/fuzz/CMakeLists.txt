# The targets use one thread, so ThreadSanitizer has nothing to find in them.
if(DEVHAL_SANITIZE STREQUAL "thread")
  return()
endif()

add_executable(fuzz_test target.cpp text_targets.cpp file_targets.cpp tensor_targets.cpp)
target_include_directories(fuzz_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(fuzz_test PRIVATE devhal devhal_cpu_memory devhal_cuda devhal_kernel_parser)
target_compile_options(fuzz_test PRIVATE -O1)
set_target_properties(fuzz_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(DEVHAL_SANITIZE MATCHES "fuzzer")
  target_sources(fuzz_test PRIVATE libfuzzer.cpp)
  target_link_options(fuzz_test PRIVATE -fsanitize=fuzzer)
else()
  target_sources(fuzz_test PRIVATE seeded_pass.cpp)
  add_test(NAME fuzz_test COMMAND fuzz_test)
  set_tests_properties(fuzz_test PROPERTIES TIMEOUT 120)
endif()
