add_executable(kernel-differential
  Differential/Generator.cpp Differential/Main.cpp Differential/Ops.cpp Differential/Views.cpp)
target_link_libraries(kernel-differential PRIVATE kernelfuse KernelfuseLLVMSupport)

# The capture tests are a CUDA runtime-API program, as users' are.
find_package(GTest REQUIRED)
find_library(CUDART cudart_static PATHS ${KERNELFUSE_CUDA_ROOT} PATH_SUFFIXES lib64 lib NO_DEFAULT_PATH REQUIRED)
add_executable(kernel-unit-tests
  Unit/ArtifactTest.cpp Unit/BindingTest.cpp Unit/CaptureTest.cpp Unit/LookBackTest.cpp Unit/SimulatorTest.cpp)
target_include_directories(kernel-unit-tests SYSTEM PRIVATE ${KERNELFUSE_CUDA_ROOT}/include)
target_link_libraries(kernel-unit-tests PRIVATE kernelfuse GTest::gtest_main ${CUDART} ${CMAKE_DL_LIBS} rt)

# They travel in the bundle, to run on GPU hosts.
install(TARGETS kernel-differential kernel-unit-tests RUNTIME DESTINATION bin)

# The readers are compiled again here, for the fuzzer to see their branches. Every build checks the
# target's source, and only a sanitized one links it.
add_library(KernelfuseFuzzTarget OBJECT Fuzz/NativeCode.cpp)
target_include_directories(KernelfuseFuzzTarget PRIVATE ${PROJECT_SOURCE_DIR}/lib)
if(KERNELFUSE_SANITIZE)
  set(readers CubinReader Graph PtxDeclarations PtxLexer PtxReader)
  list(TRANSFORM readers REPLACE ".+" "${PROJECT_SOURCE_DIR}/lib/Link/\\0.cpp")
  add_executable(kernel-fuzz-native-code ${readers})
  target_compile_options(kernel-fuzz-native-code PRIVATE -fsanitize=fuzzer-no-link)
  target_link_options(kernel-fuzz-native-code PRIVATE -fsanitize=fuzzer)
  target_link_libraries(kernel-fuzz-native-code PRIVATE KernelfuseFuzzTarget KernelfuseLink)
endif()
