# kernel-compile and kernel-run are thin clients of the shared library. kernel-opt works on the IR
# itself, so it links the passes statically.

kernelfuse_library(KernelfuseClient Client/CommandLine.cpp Client/Files.cpp LINK kernelfuse KernelfuseLLVMSupport)
target_include_directories(KernelfuseClient PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(KernelfuseClient PRIVATE KERNELFUSE_VERSION="${PROJECT_VERSION}")

add_executable(kernel-compile kernel-compile/Main.cpp)
target_link_libraries(kernel-compile PRIVATE KernelfuseClient)

add_executable(kernel-run kernel-run/Literal.cpp kernel-run/Main.cpp kernel-run/Npy.cpp kernel-run/Runner.cpp)
target_link_libraries(kernel-run PRIVATE KernelfuseClient)

add_executable(kernel-opt kernel-opt/Main.cpp)
target_link_libraries(kernel-opt PRIVATE KernelfuseCompiler)

install(TARGETS kernel-compile kernel-run RUNTIME DESTINATION bin)
