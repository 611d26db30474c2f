devhal_standin(cuda
  SOURCES context.cpp cublas.cpp graph.cpp grid.cpp kernels.cpp memory.cpp module.cpp nvml.cpp
          nvrtc.cpp stream.cpp
  FILES libcuda.so.1 libnvidia-ml.so.1 libnvrtc.so.13 libcublas.so.13)
target_include_directories(cuda_standin PRIVATE
                           ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(cuda_standin PRIVATE cuda_headers)
set_source_files_properties(kernels.cpp PROPERTIES COMPILE_OPTIONS
                            "-Wno-unknown-pragmas;-fno-strict-aliasing")
set_source_files_properties(cublas.cpp grid.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ftree-vectorize")
