# What find_package(Kernelfuse) and pkg-config find in an installed prefix, which may be moved.
# The components are Runtime, Compiler (libkernelfuse and its two tools), MLIR, and Tests.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Kernelfuse)
file(RELATIVE_PATH prefix_from_pkgconfig /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)

configure_package_config_file(cmake/KernelfuseConfig.cmake.in KernelfuseConfig.cmake
  INSTALL_DESTINATION ${package_folder} PATH_VARS CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(KernelfuseConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/KernelfuseConfig.cmake ${PROJECT_BINARY_DIR}/KernelfuseConfigVersion.cmake
  DESTINATION ${package_folder} COMPONENT Runtime)

set(headers ${CMAKE_INSTALL_INCLUDEDIR}/kernelfuse)
install(FILES include/kernelfuse/compiler.h include/kernelfuse/kernelfuse.hpp include/kernelfuse/runtime.h
  DESTINATION ${headers} COMPONENT Runtime)
# For callers that have no DLPack header of their own.
find_file(DLPACK_HEADER dlpack/dlpack.h REQUIRED)
install(FILES ${DLPACK_HEADER} DESTINATION ${headers}/dlpack COMPONENT Runtime)
install(DIRECTORY include/kernelfuse/ ${PROJECT_BINARY_DIR}/include/kernelfuse/ DESTINATION ${headers} COMPONENT MLIR
  FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.def PATTERN *.td PATTERN CMakeFiles EXCLUDE PATTERN BuildToolkit.h EXCLUDE)
