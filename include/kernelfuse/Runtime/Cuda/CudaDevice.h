// A GPU, through NVIDIA's driver.
#pragma once

#include "kernelfuse/Runtime/Device.h"

namespace kernelfuse {

/// Loads the driver, and opens a GPU in its primary context, which the CUDA runtime API shares.
/// Fails with Unavailable if there is no driver or no such GPU.
Result<std::shared_ptr<Device>> openCudaDevice(int ordinal = 0);

} // namespace kernelfuse
