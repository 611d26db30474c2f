devhal_layer(ascend
  SOURCES api/acl.cpp api/aclnn.cpp chip.cpp context.cpp copy.cpp driver.cpp events.cpp memory.cpp
          ops.cpp pages.cpp pass.cpp queue.cpp routes.cpp startup.cpp view.cpp
  USES core cpu_memory driver_common)
