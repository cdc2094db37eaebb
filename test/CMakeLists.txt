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
