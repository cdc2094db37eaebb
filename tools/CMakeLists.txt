# kernel-compile and kernel-run are thin clients of the C API. kernel-opt and kernel-lsp-server work
# on the IR itself, so they link the passes statically.

add_library(KernelfuseClient STATIC Client/CommandLine.cpp Client/Progress.cpp)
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
target_sources(kernel-lsp-server PRIVATE kernel-lsp-server/Screening.cpp)

# The plugin must use the MLIR of the tool that loads it, so it takes our libraries without the archives that they name.
if(NOT SKBUILD AND NOT KERNELFUSE_SANITIZE AND TARGET MLIR)
  add_library(KernelfusePlugin MODULE Plugin/Plugin.cpp)
  target_compile_definitions(KernelfusePlugin PRIVATE KERNELFUSE_VERSION="${PROJECT_VERSION}")
  foreach(name Compiler Reference Cpu Host Link Conversion Dialects Target Emit Files Runtime Artifact)
    target_link_libraries(KernelfusePlugin PRIVATE $<TARGET_FILE:Kernelfuse${name}>)
    add_dependencies(KernelfusePlugin Kernelfuse${name})
  endforeach()
  target_link_libraries(KernelfusePlugin PRIVATE MLIR LLVM Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(KernelfusePlugin PRIVATE LINKER:-z,defs)
  set_target_properties(KernelfusePlugin PROPERTIES INSTALL_RPATH ${LLVM_LIBRARY_DIR})
  install(TARGETS KernelfusePlugin LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT MLIR)
endif()
