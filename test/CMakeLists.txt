find_package(GTest REQUIRED)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})
include_directories(SYSTEM ${KERNELFUSE_CUDA_ROOT}/include)

add_executable(kernel-differential
  Differential/Axes.cpp Differential/Components.cpp Differential/Generator.cpp Differential/Gradients.cpp
  Differential/Indexing.cpp Differential/Main.cpp Differential/Ops.cpp Differential/Reals.cpp
  Differential/Steps.cpp Differential/Trial.cpp Differential/Views.cpp)
target_link_libraries(kernel-differential PRIVATE kernelfuse KernelfuseRuntime KernelfuseLLVMSupport)

# Tests that run on a real GPU in one program, and on a simulated one in another.
add_library(KernelfuseApiTests OBJECT API/BindingTest.cpp API/EmbeddedTest.cpp API/ScratchTest.cpp API/SoakTest.cpp)
target_link_libraries(KernelfuseApiTests PUBLIC kernelfuse GTest::gmock_main)
add_library(KernelfuseLookBackTests OBJECT Unit/LookBackTest.cpp)
target_link_libraries(KernelfuseLookBackTests PUBLIC KernelfuseRuntime GTest::gmock_main)

add_executable(kernel-api-tests API/CaptureTest.cpp API/InterruptTest.cpp API/ProgramTest.cpp API/RealGpu.cpp Unit/OnGpu.cpp)
target_link_libraries(kernel-api-tests PRIVATE KernelfuseApiTests KernelfuseLookBackTests KernelfuseCudart)

add_executable(kernel-unit-tests Unit/ArtifactTest.cpp Unit/CpuTest.cpp Unit/OnSimulator.cpp Unit/SimulatorTest.cpp)
target_link_libraries(kernel-unit-tests PRIVATE KernelfuseLookBackTests KernelfuseCompiler KernelfuseSimulator)

add_library(KernelfuseStandIn SHARED StandIn/Control.cpp StandIn/Functions.cpp)
target_include_directories(KernelfuseStandIn PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(KernelfuseStandIn PRIVATE KernelfuseCompiler KernelfuseSimulator)
target_link_options(KernelfuseStandIn PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/StandIn/Exports.map)
set_target_properties(KernelfuseStandIn PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stand-in)
add_executable(kernel-driver-tests API/DriverTest.cpp API/StandInGpu.cpp)
target_link_libraries(kernel-driver-tests PRIVATE KernelfuseApiTests KernelfuseStandIn)

# These travel in the bundle, to run on GPU hosts.
install(TARGETS kernel-differential kernel-api-tests RUNTIME COMPONENT Tests EXCLUDE_FROM_ALL)

# Every build checks a fuzz target's source, and only one under ASan links it. `branching` is
# compiled again there, for the fuzzer to see its branches.
function(kernelfuse_fuzzer name source library branching)
  add_library(${name}-target OBJECT ${source})
  target_include_directories(${name}-target PRIVATE ${PROJECT_SOURCE_DIR}/lib)
  add_dependencies(${name}-target KernelfuseGenerated)
  if(KERNELFUSE_SANITIZE MATCHES address)
    list(TRANSFORM branching REPLACE ".+" "${PROJECT_SOURCE_DIR}/lib/\\0.cpp")
    add_executable(${name} ${branching})
    target_compile_options(${name} PRIVATE -fsanitize=fuzzer-no-link)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
    target_link_libraries(${name} PRIVATE ${name}-target ${library})
  endif()
endfunction()
kernelfuse_fuzzer(kernel-fuzz-native-code Fuzz/NativeCode.cpp KernelfuseLink
  "Link/CubinReader;Link/Graph;Link/PtxDeclarations;Link/PtxLexer;Link/PtxReader")
kernelfuse_fuzzer(kernel-fuzz-artifact Fuzz/Artifact.cpp KernelfuseRuntime
  "Artifact/Artifact;Artifact/Soundness;Runtime/Evaluate;Runtime/Operands;Runtime/Scratch;Runtime/Selection")
add_executable(kernel-shrink-artifact Fuzz/Shrink.cpp)
target_link_libraries(kernel-shrink-artifact PRIVATE KernelfuseArtifact)

# test/Project builds the examples from an installed prefix. Here they are compiled for the linter.
add_library(KernelfuseExamples OBJECT ../examples/embed-c/main.c ../examples/embed-mlir/main.cpp ../examples/embed-runtime/main.cpp)
add_dependencies(KernelfuseExamples KernelfuseGenerated)
