// Turns a kernel's NVPTX module into host code that calls the scheduler's hooks.
#pragma once

#include "Hooks.h"
#include "kernelfuse/Host/HostJit.h"
#include "kernelfuse/Runtime/Device.h"

namespace kernelfuse::simulator {

struct SimulatedKernel final : Kernel {
  std::unique_ptr<HostJit> code;
  Entry entry = nullptr;
  uint32_t clusterBlocks = 1;
  size_t sharedBytes = 0;
  /// For each thread.
  size_t stackBytes = 0;
};

Result<std::shared_ptr<SimulatedKernel>> instrument(const KernelImage &image);

} // namespace kernelfuse::simulator
