# `cmake --install`: the library and its headers, for find_package(devhal) and pkg-config.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/devhal)
install(TARGETS devhal EXPORT devhal
        LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT cpp
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS devhal-keeper RUNTIME DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT cpp)
install(DIRECTORY include/devhal DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} COMPONENT cpp)
install(EXPORT devhal NAMESPACE devhal:: FILE devhalConfig.cmake DESTINATION ${package_dir}
        COMPONENT cpp)
# A program that was written for one release builds against every later one.
write_basic_package_version_file(devhalConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/devhalConfigVersion.cmake DESTINATION ${package_dir}
        COMPONENT cpp)

# Paths are relative to the file, so that `--prefix` works and the tree can be moved.
file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT devhal.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${libdir}/@headers@

Name: devhal
Description: Devices, streams, events, a memory pool and tensors
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -ldevhal
]])
install(FILES ${PROJECT_BINARY_DIR}/devhal.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT cpp)
