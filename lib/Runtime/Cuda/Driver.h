// The entry points of NVIDIA's driver, loaded at run time.
#pragma once

#include "kernelfuse/Support/Status.h"

#include <cuda.h>
#include <cudaTypedefs.h>

#include <memory>

// Each function with the version of its signature, which is the version that the driver is asked
// for: newer ones change some signatures.
#define KERNELFUSE_DRIVER_FUNCTIONS(X)                                                             \
  X(cuInit, 2000)                                                                                  \
  X(cuGetErrorName, 6000)                                                                          \
  X(cuGetErrorString, 6000)                                                                        \
  X(cuDeviceGetCount, 2000)                                                                        \
  X(cuDeviceGet, 2000)                                                                             \
  X(cuDeviceGetAttribute, 2000)                                                                    \
  X(cuDevicePrimaryCtxRetain, 7000)                                                                \
  X(cuDevicePrimaryCtxRelease, 11000)                                                              \
  X(cuCtxGetCurrent, 4000)                                                                         \
  X(cuCtxGetDevice, 2000)                                                                          \
  X(cuCtxGetId, 12000)                                                                             \
  X(cuCtxPushCurrent, 4000)                                                                        \
  X(cuCtxPopCurrent, 4000)                                                                         \
  X(cuMemAlloc, 3020)                                                                              \
  X(cuMemFree, 3020)                                                                               \
  X(cuMemHostAlloc, 2020)                                                                          \
  X(cuMemFreeHost, 2000)                                                                           \
  X(cuMemsetD8Async, 3020)                                                                         \
  X(cuMemcpyHtoDAsync, 3020)                                                                       \
  X(cuMemcpyDtoHAsync, 3020)                                                                       \
  X(cuModuleLoadData, 2000)                                                                        \
  X(cuModuleUnload, 2000)                                                                          \
  X(cuModuleGetFunction, 2000)                                                                     \
  X(cuOccupancyMaxActiveClusters, 11070)                                                           \
  X(cuLaunchKernel, 4000)                                                                          \
  X(cuStreamCreate, 2000)                                                                          \
  X(cuStreamDestroy, 4000)                                                                         \
  X(cuStreamGetId, 12000)                                                                          \
  X(cuStreamSynchronize, 2000)                                                                     \
  X(cuStreamWaitEvent, 3020)                                                                       \
  X(cuStreamUpdateCaptureDependencies, 11030)                                                      \
  X(cuEventCreate, 2000)                                                                           \
  X(cuEventDestroy, 4000)                                                                          \
  X(cuEventRecord, 2000)                                                                           \
  X(cuEventQuery, 2000)                                                                            \
  X(cuEventSynchronize, 2000)                                                                      \
  X(cuStreamIsCapturing, 10000)                                                                    \
  X(cuStreamGetCaptureInfo, 11030)                                                                 \
  X(cuThreadExchangeStreamCaptureMode, 10010)                                                      \
  X(cuGraphCreate, 10000)                                                                          \
  X(cuGraphDestroy, 10000)                                                                         \
  X(cuGraphAddKernelNode, 12000)                                                                   \
  X(cuGraphInstantiateWithFlags, 11040)                                                            \
  X(cuGraphExecKernelNodeSetParams, 12000)                                                         \
  X(cuGraphLaunch, 10000)                                                                          \
  X(cuGraphExecDestroy, 10000)                                                                     \
  X(cuUserObjectCreate, 11030)                                                                     \
  X(cuUserObjectRelease, 11030)                                                                    \
  X(cuGraphRetainUserObject, 11030)

namespace kernelfuse {

struct Driver {
#define KERNELFUSE_DECLARE(name, version) PFN_##name##_v##version name = nullptr;
  KERNELFUSE_DRIVER_FUNCTIONS(KERNELFUSE_DECLARE)
#undef KERNELFUSE_DECLARE

  /// Loads and initialises the driver.
  static Result<Driver> load();

  /// `action` completes "could not".
  Status check(CUresult result, const char *action) const;

  using Event = std::unique_ptr<CUevent_st, PFN_cuEventDestroy_v4000>;
  Result<Event> createEvent() const;
};

} // namespace kernelfuse
