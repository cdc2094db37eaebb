// Device code with every kind of symbol that PTX has, for the checker to read.

#include <cassert>
#include <cstdio>

struct Pair {
  double wide;
  char narrow[3];
};

__constant__ float weights[4] = {1, 2, 3, 4};
__device__ int counter;
__device__ int *counterAddress = &counter;
extern __shared__ float tile[];

__device__ __noinline__ float twice(float x) { return 2 * x + weights[counter & 3]; }
static __device__ __noinline__ float thrice(float x) { return twice(x) + x; }
__device__ float (*table[])(float) = {twice, thrice};

template <typename T>
__device__ __noinline__ T recurse(T x, int depth) {
  return depth > 0 ? recurse(x, depth - 1) * recurse(x, depth - 2) : x;
}

__global__ void indirect(float *out, int which, Pair pair, float4 vector) {
  tile[threadIdx.x] = table[which](vector.y) + pair.narrow[1];
  __syncthreads();
  *out = recurse(tile[which], *counterAddress);
}

extern "C" __global__ void talks(const char *text, short count) {
  assert(count > 0);
  printf("%s %f\n", text, thrice(count));
}
