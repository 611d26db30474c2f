devhal_standin(ascend
  SOURCES compute.cpp context.cpp guarantees.cpp memory.cpp operators.cpp stream.cpp
  FILES libascendcl.so libnnopbase.so libopapi.so)
target_link_libraries(ascend_standin PRIVATE devhal_reference)
