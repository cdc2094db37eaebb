// The device `cpu`, which runs kernels that are compiled for the host's own instructions.
#pragma once

#include "kernelfuse/Runtime/Device.h"

namespace kernelfuse {

Result<std::shared_ptr<Device>> openCpuDevice();

} // namespace kernelfuse
