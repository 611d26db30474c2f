# Compiler settings, and the function that declares a layer of the library.

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Threads REQUIRED)
find_program(DEVHAL_CCACHE ccache)
if(DEVHAL_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${DEVHAL_CCACHE})
endif()

# A unity build compiles several files as one, in half the time. File by file is quicker after an
# edit, and lets ccache share objects between builds. So two files of a layer, or of the bindings,
# must not give one name to private things; the lint preset joins whole layers to find those.
if(NOT DEFINED DEVHAL_UNITY)
  set(DEVHAL_UNITY OFF)
  if(DEVHAL_SANITIZE OR NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set(DEVHAL_UNITY ON)
  endif()
endif()
if(NOT DEFINED CMAKE_UNITY_BUILD_BATCH_SIZE)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)
endif()
if(DEVHAL_UNITY)  # GCC takes the joined files for headers.
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endif()

add_compile_options(-Wall -Wextra -fno-semantic-interposition)
# Clang reports a deprecated call inside libstdc++ 12's own stable_sort. GCC still checks our code.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
if(DEVHAL_WERROR)
  add_compile_options(-Werror)
endif()
if(DEVHAL_SANITIZE)
  add_compile_options(-fsanitize=${DEVHAL_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${DEVHAL_SANITIZE})
  add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)  # No loop is vectorised.
endif()

# devhal_layer(NAME SOURCES ... [USES layer ...])
# A static library, devhal_NAME, that tests can link alone. All of it goes into libdevhal.
function(devhal_layer name)
  cmake_parse_arguments(LAYER "" "" "SOURCES;USES" ${ARGN})
  add_library(devhal_${name} STATIC ${LAYER_SOURCES})
  target_include_directories(devhal_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include
                                                   ${PROJECT_SOURCE_DIR}/src)
  list(TRANSFORM LAYER_USES PREPEND devhal_)
  target_link_libraries(devhal_${name} PUBLIC ${LAYER_USES} Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(devhal_${name} PROPERTIES UNITY_BUILD ${DEVHAL_UNITY})
  set_property(GLOBAL APPEND PROPERTY DEVHAL_LAYERS devhal_${name})
endfunction()
