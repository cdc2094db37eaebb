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
  target_link_libraries(${name} PUBLIC $<BUILD_INTERFACE:KernelfuseMLIR>)
  target_compile_options(${name} PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
  get_property(owner GLOBAL PROPERTY KERNELFUSE_PRECOMPILED_HEADER_OWNER)
  if(owner)
    target_precompile_headers(${name} REUSE_FROM ${owner})
    return()
  endif()
  set_property(GLOBAL PROPERTY KERNELFUSE_PRECOMPILED_HEADER_OWNER ${name})
  target_precompile_headers(${name} PRIVATE
    <llvm/ADT/StringExtras.h> <llvm/ADT/TypeSwitch.h> <llvm/IR/IRBuilder.h> <llvm/IR/Module.h>
    <mlir/Dialect/Affine/IR/AffineOps.h> <mlir/Dialect/Arith/IR/Arith.h>
    <mlir/Dialect/ControlFlow/IR/ControlFlowOps.h> <mlir/Dialect/Func/IR/FuncOps.h>
    <mlir/Dialect/LLVMIR/LLVMDialect.h> <mlir/Dialect/LLVMIR/NVVMDialect.h>
    <mlir/Dialect/Linalg/IR/Linalg.h> <mlir/Dialect/Math/IR/Math.h> <mlir/Dialect/SCF/IR/SCF.h>
    <mlir/Dialect/Tensor/IR/Tensor.h> <mlir/Dialect/Vector/IR/VectorOps.h> <mlir/IR/IRMapping.h>
    <mlir/IR/Matchers.h> <mlir/IR/PatternMatch.h> <mlir/IR/TypeUtilities.h> <mlir/Pass/Pass.h>
    <mlir/Pass/PassManager.h> <mlir/Transforms/RegionUtils.h>)
endfunction()

# A shared library that exports the C API alone. Others import it as Kernelfuse::${exported}.
function(kernelfuse_shared_library name exported component)
  add_library(${name} SHARED ${ARGN})
  string(MAKE_C_IDENTIFIER ${name}_1 version_name)
  string(TOUPPER ${version_name} version_name)
  set(map ${CMAKE_CURRENT_BINARY_DIR}/${name}.map)
  configure_file(${PROJECT_SOURCE_DIR}/lib/CAPI/Exports.map.in ${map} @ONLY)
  target_link_options(${name} PRIVATE LINKER:--version-script=${map},-Bsymbolic,--icf=all)
  # Once the driver holds callbacks into it, it must never be unloaded.
  target_link_options(${name} PRIVATE LINKER:-z,nodelete)
  target_include_directories(${name} INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  set_target_properties(${name} PROPERTIES EXPORT_NAME ${exported} SOVERSION 1 LINK_DEPENDS ${map}
    INSTALL_RPATH "$ORIGIN" BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ${name} EXPORT Kernelfuse${component} LIBRARY COMPONENT ${component})
  install(EXPORT Kernelfuse${component} NAMESPACE Kernelfuse:: DESTINATION ${package_folder} COMPONENT ${component})
  configure_file(${PROJECT_SOURCE_DIR}/cmake/kernelfuse.pc.in ${name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT ${component})
endfunction()

# Static libraries for other MLIR projects, which import KernelfuseDialects as Kernelfuse::Dialects.
function(kernelfuse_install_for_mlir)
  foreach(name ${ARGN})
    set_target_properties(Kernelfuse${name} PROPERTIES EXPORT_NAME ${name})
    install(TARGETS Kernelfuse${name} EXPORT KernelfuseMLIR ARCHIVE COMPONENT MLIR)
  endforeach()
  # That name is the shared library's, but for its case.
  set_target_properties(KernelfuseRuntime PROPERTIES EXPORT_NAME StaticRuntime)
  install(EXPORT KernelfuseMLIR NAMESPACE Kernelfuse:: DESTINATION ${package_folder} COMPONENT MLIR)
endfunction()
