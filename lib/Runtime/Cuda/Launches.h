// The two ways in which a run reaches a GPU: through a graph of its own, or a caller's capture.
#pragma once

#include "Context.h"
#include "kernelfuse/Runtime/Device.h"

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

inline Status enqueueWrites(const Driver &driver, const Run &run, CUstream stream) {
  for (const Write &write : run.writes)
    KERNELFUSE_TRY(driver.check(
        write.from
            ? driver.cuMemcpyHtoDAsync(toAddress(write.to), write.from->data(), write.bytes, stream)
            : driver.cuMemsetD8Async(toAddress(write.to), 0, write.bytes, stream),
        "prepare scratch memory"));
  return {};
}

// CudaGraph.cpp
std::unique_ptr<Graph> createCudaGraph(std::shared_ptr<Context> context);
// Capture.cpp. It needs the context entered.
Status addToCapture(Context &context, CUstream stream, const Run &run);

} // namespace kernelfuse
