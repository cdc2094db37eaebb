// Finds what the compiler takes from NVIDIA: libdevice, nvJitLink and ptxas.

#include "kernelfuse/Target/Toolkit.h"

#include "kernelfuse/Target/BuildToolkit.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Path.h"

#include <cstdlib>
#include <dlfcn.h>

namespace kernelfuse {

static std::vector<std::string> getRoots() {
  if (const char *only = std::getenv("KERNELFUSE_CUDA_ROOT"); only && *only)
    return {only};
  std::vector<std::string> roots;
  if (Dl_info self{}; dladdr(reinterpret_cast<void *>(&getRoots), &self) != 0)
    roots.push_back(
        llvm::sys::path::parent_path(llvm::sys::path::parent_path(self.dli_fname)).str() + "/cuda");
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
