add_executable(storage_peer storage_peer.cpp)
target_link_libraries(storage_peer PRIVATE devhal)

devhal_test(processes SOURCES processes_test.cpp LINK devhal devhal_ipc)
add_dependencies(processes_test storage_peer)
target_compile_definitions(processes_test PRIVATE STORAGE_PEER="$<TARGET_FILE:storage_peer>")

add_executable(tensor_peer tensor_peer.cpp)
target_link_libraries(tensor_peer PRIVATE devhal)

devhal_test(send SOURCES send_test.cpp LINK devhal)
add_dependencies(send_test tensor_peer)
target_compile_definitions(send_test PRIVATE TENSOR_PEER="$<TARGET_FILE:tensor_peer>")
