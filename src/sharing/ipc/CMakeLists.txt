devhal_layer(ipc SOURCES channel.cpp descriptor.cpp handles.cpp keeper.cpp ledger.cpp sweep.cpp
             USES base)

# The library looks for this program in its own directory, so install the two together.
add_executable(devhal-keeper keeper_main.cpp)
target_link_libraries(devhal-keeper PRIVATE devhal_ipc)
set_target_properties(devhal-keeper PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
