# kernel-compile and kernel-run are thin clients of the C API. kernel-opt and kernel-lsp-server work
# on the IR itself, so they link the passes statically.

add_library(KernelfuseClient STATIC Client/CommandLine.cpp)
target_link_libraries(KernelfuseClient PUBLIC kernelfuse KernelfuseFiles)
target_include_directories(KernelfuseClient PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})

add_executable(kernel-compile kernel-compile/Main.cpp)
target_link_libraries(kernel-compile PRIVATE KernelfuseClient)

add_executable(kernel-run kernel-run/Literal.cpp kernel-run/Main.cpp kernel-run/Npy.cpp kernel-run/Runner.cpp)
target_link_libraries(kernel-run PRIVATE KernelfuseClient KernelfuseRuntime)

install(TARGETS kernel-compile kernel-run RUNTIME COMPONENT Compiler)

foreach(tool kernel-opt kernel-lsp-server)
  add_executable(${tool} ${tool}/Main.cpp)
  target_link_libraries(${tool} PRIVATE KernelfuseCompiler)
  install(TARGETS ${tool} RUNTIME COMPONENT MLIR)
endforeach()
