# What a build by pip must find for itself, as nobody passes it options.

find_program(KERNELFUSE_CLANG clang++-22)
if(NOT KERNELFUSE_CLANG)
  message(FATAL_ERROR "Building Kernelfuse needs Clang, LLVM and MLIR 22, and clang++-22 was not found. "
    "Install a wheel instead, or run scripts/build in a checkout, which installs all that is needed.")
endif()
set(CMAKE_CXX_COMPILER ${KERNELFUSE_CLANG})
string(REPLACE clang++ clang CMAKE_C_COMPILER ${KERNELFUSE_CLANG})

# pip has fetched NVIDIA's wheels for this build alone, so their place is not kept in the library.
execute_process(COMMAND ${Python_EXECUTABLE} -c "import nvidia.cu13; print(nvidia.cu13.__path__[0], end='')"
  OUTPUT_VARIABLE KERNELFUSE_CUDA_ROOT ERROR_QUIET)
if(NOT KERNELFUSE_CUDA_ROOT)
  unset(KERNELFUSE_CUDA_ROOT)
endif()
set(KERNELFUSE_BUILD_TESTS OFF)
