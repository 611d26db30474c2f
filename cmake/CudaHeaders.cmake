# NVIDIA's headers, which only tests use: the target cuda_headers, if they are found. They come
# from a toolkit, or from NVIDIA's wheels (see docs/devices/cuda.md).

option(DEVHAL_REQUIRE_CUDA_HEADERS "Fail, rather than leave tests out, without NVIDIA's headers" OFF)

find_package(Python QUIET COMPONENTS Interpreter)
find_path(DEVHAL_CUDA_ROOT include/cublas_api.h NO_DEFAULT_PATH
          PATHS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda ${Python_SITEARCH}/nvidia/cu13)
find_path(DEVHAL_NVML_INCLUDE nvml.h
          PATHS ${DEVHAL_CUDA_ROOT}/include ${Python_SITEARCH}/nvidia/cu13/include)

set(missing "")
foreach(header cuda.h nvrtc.h cublas_v2.h cuda_fp16.h crt/host_defines.h nv/target)
  if(NOT EXISTS ${DEVHAL_CUDA_ROOT}/include/${header})
    list(APPEND missing ${header})
  endif()
endforeach()
if(NOT missing)
  file(STRINGS ${DEVHAL_CUDA_ROOT}/include/cuda.h recent REGEX "define CUDA_VERSION 1[2-9]...")
  if(NOT recent)
    set(missing "those of CUDA 12 or later")
  endif()
endif()

if(NOT missing)
  add_library(cuda_headers INTERFACE)
  target_include_directories(cuda_headers SYSTEM INTERFACE ${DEVHAL_CUDA_ROOT}/include)
  if(DEVHAL_NVML_INCLUDE)
    target_include_directories(cuda_headers SYSTEM INTERFACE ${DEVHAL_NVML_INCLUDE})
  endif()
elseif(DEVHAL_REQUIRE_CUDA_HEADERS)
  message(FATAL_ERROR "NVIDIA's headers are missing (${missing}): set CUDA_HOME, or run `make cuda-headers`")
else()
  message(STATUS "NVIDIA's headers are missing, so the CUDA driver's tests are left out")
endif()
