// CUB's best idioms for the 1-D workloads, as C functions for cub.py.

#include <cub/cub.cuh>
#include <thrust/iterator/counting_iterator.h>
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
struct ToSegmentStep {
  const float *values;
  const bool *heads;
  __host__ __device__ uint64_t operator()(int i) const {
    return packStep({heads[i] ? 0.0F : 1.0F, values[i]});
  }
};
struct IsPositive {
  __device__ bool operator()(float x) const { return x > 0; }
};

} // namespace

/// The operands are the inputs, and then the results.
struct Call {
  void *scratch;
  size_t scratchBytes;
  void *operands[3];
  int count;
  cudaStream_t stream;

  template <typename T>
  T *get(int number) const {
    return static_cast<T *>(operands[number]);
  }
};

template <typename T>
static int sum(Call call) {
  return cub::DeviceScan::InclusiveSum(call.scratch, call.scratchBytes, call.get<T>(0),
                                       call.get<T>(1), call.count, call.stream);
}

template <typename Steps>
static int compose(Call call, Steps steps, float *out) {
  return cub::DeviceScan::InclusiveScan(call.scratch, call.scratchBytes, steps,
                                        thrust::make_transform_output_iterator(out, FromStep{}),
                                        ComposeSteps{}, call.count, call.stream);
}

extern "C" {
int cumsum_i8(const Call *call) { return sum<int8_t>(*call); }
int cumsum_i32(const Call *call) { return sum<int32_t>(*call); }
int cumsum_f32(const Call *call) { return sum<float>(*call); }
int cumsum_f64(const Call *call) { return sum<double>(*call); }

int ema(const Call *call) {
  return compose(*call, thrust::make_transform_iterator(call->get<float>(0), ToStep{}),
                 call->get<float>(1));
}

int segmented(const Call *call) {
  ToSegmentStep toStep{call->get<float>(0), call->get<bool>(1)};
  return compose(*call, thrust::make_transform_iterator(thrust::counting_iterator<int>(0), toStep),
                 call->get<float>(2));
}

int compact(const Call *call) {
  size_t bytes = call->scratchBytes;
  return cub::DeviceSelect::If(call->scratch, bytes, call->get<float>(0), call->get<float>(1),
                               call->get<int64_t>(2), call->count, IsPositive{}, call->stream);
}
}
