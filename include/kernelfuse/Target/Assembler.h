// Assembles PTX into a cubin with nvJitLink, in this process and with no GPU.
#pragma once

#include "kernelfuse/Support/File.h"
#include "kernelfuse/Support/Status.h"

#include <span>
#include <vector>

namespace kernelfuse {

/// Each input is PTX or a relocatable cubin, and `target` is as in `sm_90a`.
/// Fails with Unavailable if nvJitLink cannot be found. Every one of `kernels` is in the result.
Result<std::vector<uint8_t>> assemble(std::span<const File> inputs, const std::string &target,
                                      std::span<const std::string> kernels);

} // namespace kernelfuse
