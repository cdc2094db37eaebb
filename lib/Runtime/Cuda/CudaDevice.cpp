// Memory, kernels, graphs and stream capture on a GPU.

#include "kernelfuse/Runtime/Cuda/CudaDevice.h"

#include "Context.h"

namespace kernelfuse {

static CUdeviceptr toAddress(const void *pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

namespace {

struct CudaKernel final : Kernel {
  std::shared_ptr<CUmod_st> module;
  CUfunction function = nullptr;
};

/// A launch in the driver's terms. Parameters are copied by the call that takes it.
class KernelNode {
public:
  explicit KernelNode(const Launch &launch) {
    // The host is little-endian, so a narrow parameter is at the start of its value.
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

  CUDA_KERNEL_NODE_PARAMS node{};

private:
  std::vector<void *> parameters;
};

class CudaGraph final : public Graph {
public:
  CudaGraph(Context &context, std::shared_ptr<CUgraphExec_st> graph)
      : context(context), graph(std::move(graph)) {}

  Status launch(Stream stream) override {
    Context::Scope scope(context);
    return context.driver.check(
        context.driver.cuGraphLaunch(graph.get(), static_cast<CUstream>(stream)),
        "launch the graph");
  }

private:
  Context &context;
  std::shared_ptr<CUgraphExec_st> graph;
};

class CudaDevice final : public Device {
public:
  explicit CudaDevice(Context &context) : context(context), driver(context.driver) {}

  int getCapability() const override { return context.capability; }

  Result<Memory> allocate(size_t bytes) override {
    if (bytes == 0)
      return Memory();
    Context::Scope scope(context);
    CUdeviceptr address = 0;
    KERNELFUSE_TRY(driver.check(driver.cuMemAlloc(&address, bytes),
                                concatenate("allocate ", bytes, " bytes on the GPU").c_str()));
    return context.own(reinterpret_cast<void *>(address),
                       [free = driver.cuMemFree](void *memory) { free(toAddress(memory)); });
  }

  Status upload(void *to, const void *from, size_t bytes) override {
    return transfer(bytes, "copy to the GPU", [&](CUstream stream) {
      return driver.cuMemcpyHtoDAsync(toAddress(to), from, bytes, stream);
    });
  }

  Status download(void *to, const void *from, size_t bytes) override {
    return transfer(bytes, "copy from the GPU", [&](CUstream stream) {
      return driver.cuMemcpyDtoHAsync(to, toAddress(from), bytes, stream);
    });
  }

  Status clear(void *memory, size_t bytes) override {
    return transfer(bytes, "clear GPU memory", [&](CUstream stream) {
      return driver.cuMemsetD8Async(toAddress(memory), 0, bytes, stream);
    });
  }

  Result<std::shared_ptr<Kernel>> load(const KernelImage &image) override {
    if (image.capability > context.capability)
      return invalidInput("kernel '", image.name, "' is for sm_", image.capability,
                          ", but the GPU is sm_", context.capability, "; compile with --arch sm_",
                          context.capability);
    // A cubin runs within its own generation. For later ones the driver assembles the PTX.
    bool native = !image.cubin.empty() && image.capability / 10 == context.capability / 10;
    if (!native && image.ptx.empty())
      return invalidInput("kernel '", image.name, "' is linked with PTX or a cubin for sm_",
                          image.capability, ", and the GPU is sm_", context.capability,
                          "; compile with --arch sm_", context.capability);
    const void *code = native ? static_cast<const void *>(image.cubin.data()) : image.ptx.c_str();
    Context::Scope scope(context);
    CUmodule module = nullptr;
    KERNELFUSE_TRY(driver.check(driver.cuModuleLoadData(&module, code), "load a kernel"));
    auto kernel = std::make_shared<CudaKernel>();
    kernel->module = context.own(module, driver.cuModuleUnload);
    KERNELFUSE_TRY(
        driver.check(driver.cuModuleGetFunction(&kernel->function, module, image.name.c_str()),
                     "find a kernel"));
    return std::shared_ptr<Kernel>(kernel);
  }

  void reclaim() override {
    Context::Scope scope(context);
    context.collect();
  }

  Status synchronize(Stream stream) override {
    Context::Scope scope(context);
    KERNELFUSE_TRY(
        driver.check(driver.cuStreamSynchronize(static_cast<CUstream>(stream)), "finish the run"));
    context.collect();
    return {};
  }

  Result<std::unique_ptr<Graph>> createGraph(std::span<const Launch> launches) override {
    Context::Scope scope(context);
    CUgraph created = nullptr;
    KERNELFUSE_TRY(driver.check(driver.cuGraphCreate(&created, 0), "create a graph"));
    std::unique_ptr<CUgraph_st, decltype(driver.cuGraphDestroy)> graph(created,
                                                                       driver.cuGraphDestroy);
    CUgraphNode last = nullptr;
    for (const Launch &launch : launches) {
      KernelNode kernel(launch);
      CUgraphNode before = last;
      KERNELFUSE_TRY(driver.check(
          driver.cuGraphAddKernelNode(&last, graph.get(), &before, before ? 1 : 0, &kernel.node),
          "add a kernel to the graph"));
    }
    CUgraphExec instance = nullptr;
    KERNELFUSE_TRY(driver.check(driver.cuGraphInstantiateWithFlags(&instance, graph.get(), 0),
                                "instantiate the graph"));
    return std::unique_ptr<Graph>(
        std::make_unique<CudaGraph>(context, context.own(instance, driver.cuGraphExecDestroy)));
  }

  Result<bool> isCapturing(Stream stream) override {
    Context::Scope scope(context);
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    KERNELFUSE_TRY(driver.check(driver.cuStreamIsCapturing(static_cast<CUstream>(stream), &status),
                                "query the stream"));
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  Status capture(Stream stream, std::span<const Launch> launches,
                 std::shared_ptr<void> resources) override {
    Context::Scope scope(context);
    KERNELFUSE_TRY(tieToCapturedGraph(static_cast<CUstream>(stream), std::move(resources)));
    for (const Launch &launch : launches) {
      KernelNode kernel(launch);
      KERNELFUSE_TRY(driver.check(
          driver.cuLaunchKernel(kernel.node.func, launch.grid, 1, 1, kernel.node.blockDimX, 1, 1, 0,
                                static_cast<CUstream>(stream), kernel.node.kernelParams, nullptr),
          "add a kernel to the capture"));
    }
    return {};
  }

private:
  template <typename Start>
  Status transfer(size_t bytes, const char *action, Start start) {
    if (bytes == 0)
      return {};
    Context::Scope scope(context);
    KERNELFUSE_TRY(driver.check(start(context.privateStream), action));
    return driver.check(driver.cuStreamSynchronize(context.privateStream), action);
  }

  Status tieToCapturedGraph(CUstream stream, std::shared_ptr<void> resources) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUgraph graph = nullptr;
    // Asking for the dependencies too would fail once the caller has a programmatic edge.
    KERNELFUSE_TRY(driver.check(
        driver.cuStreamGetCaptureInfo(stream, &status, nullptr, &graph, nullptr, nullptr),
        "query the capture"));
    if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
      return invalidInput("an earlier error has invalidated the stream's capture; begin it again");

    using Share = std::shared_ptr<void>;
    auto share = std::make_unique<Share>(std::move(resources));
    CUhostFn drop = [](void *dropped) { delete static_cast<Share *>(dropped); };
    CUuserObject object = nullptr;
    KERNELFUSE_TRY(driver.check(
        driver.cuUserObjectCreate(&object, share.get(), drop, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
        "tie memory to the captured graph"));
    std::ignore = share.release();
    CUresult retained = driver.cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
    if (retained != CUDA_SUCCESS)
      driver.cuUserObjectRelease(object, 1);
    return driver.check(retained, "tie memory to the captured graph");
  }

  Context &context;
  const Driver &driver;
};

} // namespace

Result<std::shared_ptr<Device>> openCudaDevice(int ordinal) {
  KERNELFUSE_LET(context, Context::get(ordinal));
  return std::shared_ptr<Device>(std::make_shared<CudaDevice>(*context));
}

} // namespace kernelfuse
