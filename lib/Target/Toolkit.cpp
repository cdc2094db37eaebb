// Finds what the compiler takes from NVIDIA: libdevice, nvJitLink and ptxas.

#include "kernelfuse/Target/Toolkit.h"

#include "kernelfuse/Target/BuildToolkit.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <cstdlib>
#include <dlfcn.h>

namespace kernelfuse {

static std::vector<std::string> getRoots() {
  if (const char *only = std::getenv("KERNELFUSE_CUDA_ROOT"); only && *only)
    return {only};
  std::vector<std::string> roots;
  if (Dl_info self{}; dladdr(reinterpret_cast<void *>(&getRoots), &self) != 0) {
    using llvm::sys::path::parent_path;
    llvm::StringRef prefix = parent_path(parent_path(self.dli_fname));
    roots.push_back(prefix.str() + "/cuda");
    // In a Python environment, NVIDIA's wheels are beside our own.
    if (std::string wheels = parent_path(prefix).str() + "/nvidia/cu13";
        llvm::sys::fs::is_directory(wheels))
      roots.push_back(wheels);
  }
  for (const char *root :
       std::initializer_list<const char *>{std::getenv("CUDA_HOME"), std::getenv("CUDA_PATH"),
                                           KERNELFUSE_BUILD_CUDA_ROOT, "/usr/local/cuda"})
    if (root && *root && !llvm::is_contained(roots, root))
      roots.emplace_back(root);
  return roots;
}

std::vector<std::string> getToolkitPaths(std::initializer_list<const char *> relativePaths) {
  std::vector<std::string> paths;
  for (const std::string &root : getRoots())
    for (const char *relative : relativePaths)
      paths.push_back(root + "/" + relative);
  return paths;
}

} // namespace kernelfuse
