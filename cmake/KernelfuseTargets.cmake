# How the project's libraries are declared.

# A static library with no LLVM in it.
function(kernelfuse_library name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
  add_dependencies(${name} KernelfuseGenerated)
endfunction()

# A static library on MLIR or LLVM. All of them share one precompiled header.
function(kernelfuse_mlir_library name)
  kernelfuse_library(${name} ${ARGN})
  target_link_libraries(${name} PUBLIC KernelfuseMLIR)
  target_compile_options(${name} PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
  get_property(owner GLOBAL PROPERTY KERNELFUSE_PRECOMPILED_HEADER_OWNER)
  if(owner)
    target_precompile_headers(${name} REUSE_FROM ${owner})
    return()
  endif()
  set_property(GLOBAL PROPERTY KERNELFUSE_PRECOMPILED_HEADER_OWNER ${name})
  target_precompile_headers(${name} PRIVATE
    <llvm/ADT/TypeSwitch.h> <llvm/IR/IRBuilder.h> <llvm/IR/Module.h>
    <mlir/Dialect/Arith/IR/Arith.h> <mlir/Dialect/Func/IR/FuncOps.h>
    <mlir/Dialect/LLVMIR/LLVMDialect.h> <mlir/Dialect/Math/IR/Math.h> <mlir/Dialect/SCF/IR/SCF.h>
    <mlir/Dialect/Tensor/IR/Tensor.h> <mlir/IR/IRMapping.h> <mlir/IR/PatternMatch.h>
    <mlir/Pass/Pass.h> <mlir/Pass/PassManager.h>)
endfunction()
