// A GPU, through NVIDIA's driver.
#pragma once

#include "kernelfuse/Runtime/Device.h"

namespace kernelfuse {

/// Loads the driver, and opens a GPU in `context`, a CUcontext. Without one it takes this thread's
/// current context if that is on the GPU `ordinal`, and else that GPU's primary context. Fails with
/// Unavailable if there is no driver or no such GPU.
Result<std::shared_ptr<Device>> openCudaDevice(int ordinal = 0, void *context = nullptr);

} // namespace kernelfuse
