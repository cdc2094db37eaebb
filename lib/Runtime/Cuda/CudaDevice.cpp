// Memory and kernels on a GPU.

#include "kernelfuse/Runtime/Cuda/CudaDevice.h"

#include "Launches.h"
#include "kernelfuse/Support/Capability.h"

namespace kernelfuse {
namespace {

class CudaDevice final : public Device {
public:
  explicit CudaDevice(std::shared_ptr<Context> context)
      : context(std::move(context)), driver(this->context->driver) {}

  int getCapability() const override { return context->capability; }
  int getOrdinal() const override { return context->ordinal; }

  Result<Memory> allocate(size_t bytes) override {
    if (bytes == 0)
      return Memory();
    return context->enter([&]() -> Result<Memory> {
      CUdeviceptr address = 0;
      if (CUresult result = driver.cuMemAlloc(&address, bytes); result != CUDA_SUCCESS)
        return driver.check(result, concatenate("allocate ", bytes, " bytes on the GPU").c_str());
      return context->releases->own(
          reinterpret_cast<void *>(address), bytes,
          [free = driver.cuMemFree](void *memory) { free(toAddress(memory)); });
    });
  }

  Result<Memory> allocateHost(size_t bytes) override {
    if (bytes == 0)
      return Memory();
    return context->enter([&] { return allocatePinned(driver, *context->releases, bytes); });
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

  Result<std::shared_ptr<Kernel>> load(const KernelImage &image) override {
    return context->enter([&]() -> Result<std::shared_ptr<Kernel>> {
      KERNELFUSE_LET(module, loadModule(image));
      auto kernel = std::make_shared<CudaKernel>();
      kernel->module = context->releases->own(module, image.binary.size(), driver.cuModuleUnload);
      KERNELFUSE_TRY(
          driver.check(driver.cuModuleGetFunction(&kernel->function, module, image.name.c_str()),
                       "find a kernel"));
      kernel->fitsDevice = image.clusterBlocks == 1 || hasRoomForCluster(kernel->function, image);
      return std::shared_ptr<Kernel>(kernel);
    });
  }

  Status enter(const std::function<Status()> &work) override { return context->enter(work); }

  Status synchronize(Stream stream) override {
    return context->enter([&]() -> Status {
      KERNELFUSE_TRY(driver.check(driver.cuStreamSynchronize(static_cast<CUstream>(stream)),
                                  "finish the run"));
      context->reclaim();
      return {};
    });
  }

  Status trim() override {
    return context->enter([&] { return context->seesCapture() ? Status() : context->drain(); });
  }

  Result<std::unique_ptr<Graph>> createGraph() override { return createCudaGraph(context); }

  Result<bool> isCapturing(Stream stream) override {
    return context->enter([&]() -> Result<bool> {
      CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
      KERNELFUSE_TRY(driver.check(
          driver.cuStreamIsCapturing(static_cast<CUstream>(stream), &status), "use the stream"));
      return status != CU_STREAM_CAPTURE_STATUS_NONE;
    });
  }

  Status capture(Stream stream, const Run &run) override {
    return context->enter(
        [&] { return addToCapture(*context, static_cast<CUstream>(stream), run); });
  }

private:
  template <typename Start>
  Status transfer(size_t bytes, const char *action, Start start) {
    if (bytes == 0)
      return {};
    return context->enter([&] {
      return context->finishCopies(driver.check(start(context->privateStream), action), action);
    });
  }

  /// Any other failure of the question is left for the launch to report.
  bool hasRoomForCluster(CUfunction function, const KernelImage &image) const {
    CUlaunchConfig config{image.clusterBlocks, 1, 1, image.threads, 1, 1};
    config.hStream = context->privateStream;
    int clusters = 0;
    CUresult result = driver.cuOccupancyMaxActiveClusters(&clusters, function, &config);
    return result == CUDA_SUCCESS ? clusters > 0 : result != CUDA_ERROR_INVALID_CLUSTER_SIZE;
  }

  /// A cubin runs within its own generation, on a driver as new as its toolkit. Otherwise the
  /// driver assembles the PTX.
  Result<CUmodule> loadModule(const KernelImage &image) {
    bool isNative = !image.binary.empty() && cubinRunsOn(image.capability, context->capability);
    if (!isNative && image.ptx.empty())
      return makeError(StatusCode::BadArtifact, "kernel '", image.name,
                       "' is linked with PTX or a cubin for sm_", image.capability,
                       ", and the GPU is sm_", context->capability, "; compile with --arch sm_",
                       context->capability);
    CUmodule module = nullptr;
    CUresult result = isNative ? driver.cuModuleLoadData(&module, image.binary.data())
                               : CUDA_ERROR_NO_BINARY_FOR_GPU;
    // Old drivers refuse a newer cubin with several codes.
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_OUT_OF_MEMORY && !image.ptx.empty())
      result = driver.cuModuleLoadData(&module, image.ptx.c_str());
    KERNELFUSE_TRY(driver.check(result, "load a kernel"));
    return module;
  }

  std::shared_ptr<Context> context;
  const Driver &driver;
};

} // namespace

Result<std::shared_ptr<Device>> openCudaDevice(int ordinal, void *context) {
  KERNELFUSE_LET(opened, Context::open(ordinal, static_cast<CUcontext>(context)));
  return std::shared_ptr<Device>(std::make_shared<CudaDevice>(opened));
}

} // namespace kernelfuse
