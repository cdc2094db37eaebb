// Loads NVIDIA's driver, and turns its errors into statuses.

#include "Driver.h"

#include <dlfcn.h>

namespace kernelfuse {

/// CUDA 12.1 came with driver 530, the first to take large parameters.
static constexpr int oldestVersion = 12010;

Result<Driver> Driver::load() {
  // The library stays loaded: the driver cannot be unloaded safely.
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return makeError(StatusCode::Unavailable,
                     "no NVIDIA driver: libcuda.so.1 cannot be loaded; install the driver, or use "
                     "the device sim or cpu");
  auto getVersion =
      reinterpret_cast<PFN_cuDriverGetVersion_v2020>(dlsym(library, "cuDriverGetVersion"));
  auto lookUp =
      reinterpret_cast<PFN_cuGetProcAddress_v12000>(dlsym(library, "cuGetProcAddress_v2"));
  int version = 0;
  if (!getVersion || getVersion(&version) != CUDA_SUCCESS)
    return makeError(StatusCode::Unavailable,
                     "libcuda.so.1 is a stub, or does not work; install the NVIDIA driver");
  if (version < oldestVersion || !lookUp)
    return makeError(StatusCode::Unavailable, "the NVIDIA driver is too old: it has CUDA ",
                     version / 1000, ".", version % 1000 / 10, "; install version 530 or later");

  Driver driver;
  auto resolve = [&](const char *name, int signature, auto &function) -> Status {
    void *address = nullptr;
    if (lookUp(name, &address, signature, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr) !=
            CUDA_SUCCESS ||
        !address)
      return makeError(StatusCode::Unavailable, "the NVIDIA driver lacks ", name,
                       "; install version 530 or later");
    function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(address);
    return {};
  };
#define KERNELFUSE_RESOLVE(name, version) KERNELFUSE_TRY(resolve(#name, version, driver.name));
  KERNELFUSE_DRIVER_FUNCTIONS(KERNELFUSE_RESOLVE)
#undef KERNELFUSE_RESOLVE
  if (Status started = driver.check(driver.cuInit(0), "start the NVIDIA driver"); !started.ok())
    return Status(StatusCode::Unavailable, started.getMessages());
  return driver;
}

static std::pair<StatusCode, const char *> getRemedy(CUresult result) {
  switch (result) {
  case CUDA_ERROR_OUT_OF_MEMORY:
    return {StatusCode::OutOfMemory, "free some memory, or use smaller sizes"};
  case CUDA_ERROR_NO_DEVICE:
  case CUDA_ERROR_INVALID_DEVICE:
    return {StatusCode::Unavailable, "check nvidia-smi and CUDA_VISIBLE_DEVICES"};
  case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    return {StatusCode::Unavailable,
            "install a newer driver, or compile for this GPU's own architecture"};
  case CUDA_ERROR_INVALID_IMAGE:
  case CUDA_ERROR_INVALID_PTX:
  case CUDA_ERROR_INVALID_SOURCE:
  case CUDA_ERROR_NO_BINARY_FOR_GPU:
    return {StatusCode::BadArtifact,
            "compile again for this GPU, with a toolkit that its driver supports"};
  case CUDA_ERROR_STREAM_CAPTURE_IMPLICIT:
    return {StatusCode::InvalidInput,
            "another stream is capturing, so pass that one, or a non-blocking one"};
  case CUDA_ERROR_INVALID_HANDLE:
  case CUDA_ERROR_INVALID_CONTEXT:
  case CUDA_ERROR_CONTEXT_IS_DESTROYED:
    return {StatusCode::InvalidInput,
            "check that the stream and the context are alive, and belong together"};
  case CUDA_ERROR_ILLEGAL_ADDRESS:
  case CUDA_ERROR_MISALIGNED_ADDRESS:
  case CUDA_ERROR_LAUNCH_FAILED:
    return {
        StatusCode::DeviceFailure,
        "a kernel faulted and the context is lost, so check that all operands are live GPU memory"};
  default:
    return {StatusCode::DeviceFailure, "check the GPU and its driver"};
  }
}

Status Driver::check(CUresult result, const char *action) const {
  if (result == CUDA_SUCCESS)
    return {};
  const char *name = nullptr, *text = nullptr;
  cuGetErrorName(result, &name);
  cuGetErrorString(result, &text);
  auto [code, remedy] = getRemedy(result);
  return makeError(code, "could not ", action, ": ", text ? text : "unknown error", " (",
                   name ? name : "CUresult", ", ", static_cast<int>(result), "); ", remedy);
}

Result<Driver::Event> Driver::createEvent() const {
  CUevent event = nullptr;
  KERNELFUSE_TRY(check(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "create an event"));
  return Event(event, cuEventDestroy);
}

} // namespace kernelfuse
