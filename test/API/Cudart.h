// The tests on a real GPU are a program of the CUDA runtime API, as users' are.
#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>

namespace kernelfuse::testing {

inline void check(cudaError_t error) {
  if (error != cudaSuccess)
    throw std::runtime_error(cudaGetErrorName(error));
}

} // namespace kernelfuse::testing
