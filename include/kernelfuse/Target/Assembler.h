// Assembles PTX into a cubin with nvJitLink, in this process and with no GPU.
#pragma once

#include "kernelfuse/Target/Architecture.h"

#include <span>
#include <vector>

namespace kernelfuse {

/// Fails with Unavailable if nvJitLink cannot be found. Every one of `kernels` is in the result.
Result<std::vector<uint8_t>> assemble(const std::string &ptx, const Architecture &architecture,
                                      std::span<const std::string> kernels);

} // namespace kernelfuse
