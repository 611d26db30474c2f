devhal_test(cpu_driver SOURCES driver_test.cpp wide_loops.cpp LINK conformance_rig devhal_cpu)
set_source_files_properties(wide_loops.cpp PROPERTIES COMPILE_OPTIONS -Wno-psabi)

devhal_test(cpu_baseline_conformance SOURCES baseline_driver.cpp
            LINK conformance_suite conformance_rig devhal_cpu)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND NOT DEVHAL_SANITIZE)
  add_test(NAME cpu_instructions_test
           COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/check_instructions.sh ${CMAKE_OBJDUMP}
                   $<TARGET_FILE:devhal_cpu>)
endif()
target_sources(pool_test PRIVATE host_memory_test.cpp)
