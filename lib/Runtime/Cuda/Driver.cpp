// Loads NVIDIA's driver, and turns its errors into statuses.

#include "Driver.h"

#include <dlfcn.h>

namespace kernelfuse {

static Status load(Driver &driver) {
  // The library stays loaded: the driver cannot be unloaded safely.
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return makeError(StatusCode::Unavailable,
                     "no NVIDIA driver: libcuda.so.1 cannot be loaded; install the driver, or use "
                     "the device sim or cpu");
  auto lookUp =
      reinterpret_cast<PFN_cuGetProcAddress_v12000>(dlsym(library, "cuGetProcAddress_v2"));
  auto resolve = [&](const char *name, int version, auto &function) -> Status {
    void *address = nullptr;
    if (!lookUp ||
        lookUp(name, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr) !=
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
  Status started = driver.check(driver.cuInit(0), "start the NVIDIA driver");
  return started.ok() ? started : Status(StatusCode::Unavailable, started.getMessage());
}

Result<const Driver *> Driver::get() {
  static Driver driver;
  static const Status loaded = load(driver);
  KERNELFUSE_TRY(loaded);
  return &driver;
}

Status Driver::check(CUresult result, const char *action) const {
  if (result == CUDA_SUCCESS)
    return {};
  const char *name = nullptr, *text = nullptr;
  cuGetErrorName(result, &name);
  cuGetErrorString(result, &text);
  StatusCode code = StatusCode::DeviceFailure;
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    code = StatusCode::OutOfMemory;
  if (result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_INVALID_DEVICE)
    code = StatusCode::Unavailable;
  return makeError(code, "could not ", action, ": ", text ? text : "unknown error", " (",
                   name ? name : "CUresult", ", ", static_cast<int>(result), ")");
}

} // namespace kernelfuse
