// Finds what the compiler takes from NVIDIA: libdevice, nvJitLink and ptxas.
#pragma once

#include <string>
#include <vector>

namespace kernelfuse {

/// The paths at which a toolkit's file may be, in order. The toolkits are `$KERNELFUSE_CUDA_ROOT`
/// alone if that is set. Otherwise they are a bundle's own files, `$CUDA_HOME`, `$CUDA_PATH`, the
/// toolkit of the build, and /usr/local/cuda.
std::vector<std::string> getToolkitPaths(std::initializer_list<const char *> relativePaths);

} // namespace kernelfuse
