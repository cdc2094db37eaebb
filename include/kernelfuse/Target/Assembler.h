// Assembles PTX into a cubin, with no GPU.
#pragma once

#include "kernelfuse/Support/File.h"
#include "kernelfuse/Support/Status.h"

#include <span>
#include <vector>

namespace kernelfuse {

/// Where nvJitLink is looked for, in order.
std::vector<std::string> getJitLinkPaths();

/// With nvJitLink, in this process. Each input is PTX or a relocatable cubin, and `target` is as in
/// `sm_90a`. Fails with Unavailable if nvJitLink cannot be found. Every one of `kernels` is in the
/// result. `registerLimit` is for functions that are not kernels, and 0 is none.
Result<std::vector<uint8_t>> assemble(std::span<const File> inputs, const std::string &target,
                                      std::span<const std::string> kernels, int registerLimit);

/// The same for one file that needs no other, by running the toolkit's ptxas. nvJitLink compiles
/// each function apart, and so refuses some valid PTX and ignores `setmaxnreg`.
Result<std::vector<uint8_t>> assembleWithPtxas(const File &ptx, const std::string &target);

} // namespace kernelfuse
