// Copies between a strided view and a tile's buffer. They are compiled ahead, as the shuffles of a
// transposition would take each kernel longer to compile than all else.
#pragma once

#include "kernelfuse/Target/CpuKernel.h"

namespace kernelfuse::cpu {

/// For the host's best instruction set.
BlockCopy *getBlockCopy(int64_t elementBytes);

} // namespace kernelfuse::cpu
