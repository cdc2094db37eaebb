// The two ways in which a run reaches a GPU: through a graph of its own, or a caller's capture.
#pragma once

#include "Context.h"
#include "kernelfuse/Runtime/Device.h"

#include <algorithm>
#include <utility>

namespace kernelfuse {

inline CUdeviceptr toAddress(const void *pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

struct CudaKernel final : Kernel {
  std::shared_ptr<CUmod_st> module;
  CUfunction function = nullptr;
};

/// A launch in the driver's terms. Parameters are copied by the call that takes it.
class KernelNode {
public:
  explicit KernelNode(const Launch &launch) {
    // The host is little-endian, so a narrow parameter is at the start of its value.
    parameters.reserve(launch.values.size());
    for (const int64_t &value : launch.values)
      parameters.push_back(const_cast<int64_t *>(&value));
    node.func = static_cast<const CudaKernel &>(*launch.kernel).function;
    node.gridDimX = launch.grid;
    node.blockDimX = launch.description->threads;
    node.gridDimY = node.gridDimZ = node.blockDimY = node.blockDimZ = 1;
    node.kernelParams = parameters.data();
  }
  KernelNode(const KernelNode &) = delete;
  KernelNode &operator=(const KernelNode &) = delete;

  const CUDA_KERNEL_NODE_PARAMS &get() const { return node; }

private:
  CUDA_KERNEL_NODE_PARAMS node{};
  std::vector<void *> parameters;
};

inline Status launchKernel(const Driver &driver, CUstream stream, const Launch &launch) {
  KernelNode kernel(launch);
  const CUDA_KERNEL_NODE_PARAMS &node = kernel.get();
  return driver.check(driver.cuLaunchKernel(node.func, node.gridDimX, 1, 1, node.blockDimX, 1, 1, 0,
                                            stream, node.kernelParams, nullptr),
                      "launch a kernel");
}

/// If there is a `staging` buffer, the copies pass through it. It must hold them all.
inline Status enqueueWrites(const Driver &driver, const Run &run, CUstream stream,
                            void *staging = nullptr) {
  char *next = static_cast<char *>(staging);
  for (const Write &write : run.writes) {
    const char *from = write.from ? write.from->data() : nullptr;
    if (from && next)
      from = std::exchange(next, std::copy_n(from, write.bytes, next));
    KERNELFUSE_TRY(
        driver.check(from ? driver.cuMemcpyHtoDAsync(toAddress(write.to), from, write.bytes, stream)
                          : driver.cuMemsetD8Async(toAddress(write.to), 0, write.bytes, stream),
                     "prepare scratch memory"));
  }
  return {};
}

// CudaGraph.cpp
std::unique_ptr<Graph> createCudaGraph(std::shared_ptr<Context> context);
// Capture.cpp. It needs the context entered.
Status addToCapture(Context &context, CUstream stream, const Run &run);

} // namespace kernelfuse
