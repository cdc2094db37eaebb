# Targets that link LLVM and MLIR from their archives. MLIR's own targets would pull in the
# 150 MB libLLVM.so, which a bundle cannot carry and which clashes with other LLVMs in a process.

function(kernelfuse_llvm_archives result)
  execute_process(COMMAND ${LLVM_TOOLS_BINARY_DIR}/llvm-config --link-static --libnames ${ARGN}
    OUTPUT_VARIABLE names COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(names UNIX_COMMAND "${names}")
  list(TRANSFORM names PREPEND ${LLVM_LIBRARY_DIR}/)
  set(${result} ${names} PARENT_SCOPE)
endfunction()

kernelfuse_llvm_archives(support_archives support)
add_library(KernelfuseLLVMSupport INTERFACE)
target_link_libraries(KernelfuseLLVMSupport INTERFACE ${support_archives} z zstd Threads::Threads ${CMAKE_DL_LIBS})

# lld resolves archives in any order, and takes only the members that are needed.
set(llvm_components nvptx native orcjit passes linker irreader ipo frontendopenmp)
kernelfuse_llvm_archives(llvm_archives ${llvm_components} supportlsp)
file(GLOB mlir_archives ${LLVM_LIBRARY_DIR}/libMLIR*.a)
list(FILTER mlir_archives EXCLUDE REGEX "Test|CAPI")
add_library(KernelfuseMLIR INTERFACE)
target_link_libraries(KernelfuseMLIR INTERFACE ${mlir_archives} ${llvm_archives} KernelfuseLLVMSupport)
