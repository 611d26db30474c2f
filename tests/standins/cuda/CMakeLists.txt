devhal_standin(cuda
  SOURCES context.cpp cublas.cpp fiber.cpp graph.cpp grid.cpp kernels.cpp memory.cpp module.cpp
          nvml.cpp nvrtc.cpp stream.cpp user_code.cpp user_grid.cpp
  FILES libcuda.so.1 libnvidia-ml.so.1 libnvrtc.so.13 libcublas.so.13)
target_include_directories(cuda_standin PRIVATE
                           ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(cuda_standin PRIVATE cuda_headers)
set_source_files_properties(kernels.cpp PROPERTIES COMPILE_OPTIONS
                            "-Wno-unknown-pragmas;-fno-strict-aliasing")
set_source_files_properties(cublas.cpp grid.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ftree-vectorize")

# Where the stand-in and the tests find the real NVRTC.
set(folder ${PROJECT_BINARY_DIR}/standins/cuda)
set(toolkit ${DEVHAL_CUDA_ROOT}/lib64:${DEVHAL_CUDA_ROOT}/lib)
file(WRITE ${folder}/toolkit ${toolkit})

# Users' kernels go through the real NVRTC and then the host's compiler.
add_executable(cuda_real_nvrtc real_nvrtc.cpp)
target_link_libraries(cuda_real_nvrtc PRIVATE cuda_headers ${CMAKE_DL_LIBS})
add_dependencies(cuda_standin cuda_real_nvrtc)
set(cuda_on_host ${CMAKE_CURRENT_SOURCE_DIR}/cuda_on_host.inc)
set_property(SOURCE user_code.cpp PROPERTY COMPILE_DEFINITIONS
             STANDIN_REAL_NVRTC="$<TARGET_FILE:cuda_real_nvrtc>" STANDIN_TOOLKIT="${toolkit}"
             STANDIN_COMPILER="${CMAKE_CXX_COMPILER}" STANDIN_CUDA_ON_HOST="${cuda_on_host}")

# The tests' cached kernels fit only the stand-in that compiled them.
set_property(TARGET cuda_standin PROPERTY LINK_DEPENDS ${cuda_on_host})
add_custom_command(TARGET cuda_standin POST_BUILD
                   COMMAND ${CMAKE_COMMAND} -E rm -rf ${folder}/cache)
