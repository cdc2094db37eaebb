// A GPU in software, which runs generated kernels under a seeded scheduler.
#pragma once

#include "kernelfuse/Runtime/Device.h"

namespace kernelfuse {

/// Each 2 bytes of fresh memory, global or shared. As any float type it is a NaN.
constexpr uint16_t poisonPattern = 0xfff7;

/// The seed decides the order of independent launches and of blocks, how many are resident, and how
/// warps take turns. A launch has finished when it returns. It fails on a deadlock, on a barrier or
/// shuffle that some threads never reach, and on an access that is misaligned or outside a buffer.
/// Memory is sequentially consistent here: only a GPU can show a fault of ordering.
std::shared_ptr<Device> createSimulator(uint64_t seed = 0);

} // namespace kernelfuse
