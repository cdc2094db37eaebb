// Instantiates kernels of CUB and Thrust, for the checker to read.

#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <thrust/execution_policy.h>
#include <thrust/transform.h>

__device__ float bias = 1;

__device__ __noinline__ float shift(float x) { return x + bias; }

struct Shift {
  __device__ float operator()(float x) const { return shift(x); }
};

void run(void *scratch, size_t bytes, float *x, float *y, int count) {
  cub::DeviceScan::InclusiveSum(scratch, bytes, x, y, count);
  cub::DeviceReduce::Sum(scratch, bytes, x, y, count);
  thrust::transform(thrust::device, x, x + count, y, Shift());
}
