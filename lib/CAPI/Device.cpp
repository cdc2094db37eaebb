// The C API of devices.

#include "Handles.h"
#include "kernelfuse/Runtime/Cuda/CudaDevice.h"
#include "kernelfuse/Support/Capability.h"

using namespace kernelfuse;
using namespace kernelfuse::capi;

static Result<KfDevice> openGpu(const KfDeviceOptions &options) {
  KERNELFUSE_LET(gpu, openCudaDevice(options.ordinal, options.context));
  if (gpu->getCapability() < oldestCapability)
    return makeError(StatusCode::Unavailable, "the GPU is sm_", gpu->getCapability(), ", and sm_",
                     oldestCapability, " is the oldest supported; use the device sim or cpu");
  return KfDevice{KfDeviceCuda, gpu};
}

static Result<KfDevice> openOnHost(KfDeviceKind kind, uint64_t seed) {
  KERNELFUSE_LET(device, openHostDevice(kind, seed));
  return KfDevice{kind, device};
}

Result<KfDevice> capi::openDevice(const KfDeviceOptions &given) {
  if (toNumber(given.kind) > KfDeviceReference)
    return invalidInput("there is no kind of device ", toNumber(given.kind),
                        "; use a KfDeviceKind");
  if (given.kind != KfDeviceAuto && given.kind != KfDeviceCuda)
    return openOnHost(given.kind, given.seed);
  Result<KfDevice> gpu = openGpu(given);
  bool asksForGpu = given.kind == KfDeviceCuda || given.ordinal != 0 || given.context;
  if (asksForGpu || gpu.getStatus().getCode() != StatusCode::Unavailable)
    return gpu;
  Result<KfDevice> cpu = openOnHost(KfDeviceCpu, given.seed);
  return std::move(cpu.getStatus().getCode() != StatusCode::Unavailable ? cpu : gpu);
}

KfStatus kfDeviceOpen(const KfDeviceOptions *options, KfDevice **device,
                      KfDiagnostics **diagnostics) {
  return create(__func__, device, diagnostics, [&](const char *) -> Result<KfDevice> {
    KERNELFUSE_LET(given, readOptions(options));
    return openDevice(given);
  });
}

void kfDeviceDestroy(KfDevice *device) { delete device; }

DLDevice capi::getPlace(const Device &device) {
  return {device.getCapability() > 0 ? kDLCUDA : kDLCPU, device.getOrdinal()};
}

KfDeviceKind kfDeviceGetKind(const KfDevice *device) {
  return device ? device->kind : KfDeviceAuto;
}

DLDevice kfDeviceGetPlace(const KfDevice *device) {
  return device ? getPlace(*device->device) : DLDevice{kDLCPU, 0};
}

int32_t kfDeviceGetCapability(const KfDevice *device) {
  return device ? device->device->getCapability() : 0;
}

static KfStatus allocate(const char *function, decltype(&Device::allocate) make, KfDevice *device,
                         size_t bytes, void **memory, KfDiagnostics **diagnostics) {
  return guard(function, diagnostics, [&](const char *) -> Status {
    KERNELFUSE_REQUIRE(memory);
    *memory = nullptr;
    KERNELFUSE_REQUIRE(device);
    if (bytes > size_t{1} << 56)
      return makeError(StatusCode::OutOfMemory, "no device has ", bytes,
                       " bytes; use smaller sizes");
    Result<Memory> made = (*device->device.*make)(bytes);
    if (made.getStatus().getCode() == StatusCode::OutOfMemory && device->device->trim().ok())
      made = (*device->device.*make)(bytes);
    KERNELFUSE_TRY(made.getStatus());
    std::scoped_lock lock(device->allocations->changing);
    device->allocations->memories[made->get()] = *made;
    *memory = made->get();
    return {};
  });
}

KfStatus kfDeviceAllocate(KfDevice *device, size_t bytes, void **memory,
                          KfDiagnostics **diagnostics) {
  return allocate(__func__, &Device::allocate, device, bytes, memory, diagnostics);
}

KfStatus kfDeviceAllocateHost(KfDevice *device, size_t bytes, void **memory,
                              KfDiagnostics **diagnostics) {
  return allocate(__func__, &Device::allocateHost, device, bytes, memory, diagnostics);
}

void kfDeviceFree(KfDevice *device, void *memory) {
  if (!device)
    return;
  std::scoped_lock lock(device->allocations->changing);
  device->allocations->memories.erase(memory);
}

static KfStatus transfer(const char *function, decltype(&Device::upload) copy, KfDevice *device,
                         void *to, const void *from, size_t bytes, KfDiagnostics **diagnostics) {
  return guard(function, diagnostics, [&](const char *) -> Status {
    KERNELFUSE_REQUIRE(device);
    if (bytes == 0)
      return {};
    KERNELFUSE_REQUIRE(to);
    KERNELFUSE_REQUIRE(from);
    return (*device->device.*copy)(to, from, bytes);
  });
}

KfStatus kfDeviceUpload(KfDevice *device, void *to, const void *from, size_t bytes,
                        KfDiagnostics **diagnostics) {
  return transfer(__func__, &Device::upload, device, to, from, bytes, diagnostics);
}

KfStatus kfDeviceDownload(KfDevice *device, void *to, const void *from, size_t bytes,
                          KfDiagnostics **diagnostics) {
  return transfer(__func__, &Device::download, device, to, from, bytes, diagnostics);
}

KfStatus kfDeviceSynchronize(KfDevice *device, KfStream stream, KfDiagnostics **diagnostics) {
  return guard(__func__, diagnostics, [&](const char *function) -> Status {
    KERNELFUSE_REQUIRE(device);
    KERNELFUSE_TRY(device->device->synchronize(stream));
    return device->device->assertions.take();
  });
}

KfStatus kfDeviceTrim(KfDevice *device, KfDiagnostics **diagnostics) {
  return guard(__func__, diagnostics, [&](const char *function) -> Status {
    KERNELFUSE_REQUIRE(device);
    return device->device->trim();
  });
}
