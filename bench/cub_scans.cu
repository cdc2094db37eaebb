// CUB's best idioms for the 1-D workloads, as C functions for run.py.

#include <cub/cub.cuh>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/iterator/transform_output_iterator.h>

#include <cstdint>

namespace {
// CUB is fast only on a primitive state, so the step h -> a h + b travels as one integer.
__host__ __device__ uint64_t packStep(float2 step) { return cuda::std::bit_cast<uint64_t>(step); }
__host__ __device__ float2 unpackStep(uint64_t bits) { return cuda::std::bit_cast<float2>(bits); }

struct ToStep {
  __host__ __device__ uint64_t operator()(float x) const { return packStep({0.99F, 0.01F * x}); }
};
struct FromStep {
  __host__ __device__ float operator()(uint64_t bits) const { return unpackStep(bits).y; }
};
struct ComposeSteps {
  __device__ uint64_t operator()(uint64_t earlier, uint64_t later) const {
    float2 first = unpackStep(earlier), second = unpackStep(later);
    return packStep({first.x * second.x, first.y * second.x + second.y});
  }
};
} // namespace

extern "C" {
int cumsum_i32(void *scratch, size_t bytes, const int32_t *in, int32_t *out, int count) {
  return cub::DeviceScan::InclusiveSum(scratch, bytes, in, out, count);
}

int cumsum_f32(void *scratch, size_t bytes, const float *in, float *out, int count) {
  return cub::DeviceScan::InclusiveSum(scratch, bytes, in, out, count);
}

int ema(void *scratch, size_t bytes, const float *in, float *out, int count) {
  return cub::DeviceScan::InclusiveScan(
      scratch, bytes, thrust::make_transform_iterator(in, ToStep{}),
      thrust::make_transform_output_iterator(out, FromStep{}), ComposeSteps{}, count);
}
}
