// The functions that the CPU's kernels may call.

#include "BlockCopies.h"
#include "kernelfuse/Cpu/CodeGenerator.h"
#include "kernelfuse/Host/HostJit.h"

#include <dlfcn.h>

using namespace llvm;

namespace kernelfuse::cpu {

static constexpr StringLiteral mathPrefix = "Sleef_";
static constexpr const char *mathLibrary = "libsleef.so.3";

/// Its symbols stay private, as PyTorch exports those of another version.
static void *openMathLibrary() {
  static void *library = dlopen(mathLibrary, RTLD_LAZY | RTLD_LOCAL);
  return library;
}

Status checkMathLibrary(ArrayRef<StringRef> called) {
  if (none_of(called, [](StringRef name) { return name.starts_with(mathPrefix); }) ||
      openMathLibrary())
    return {};
  return makeError(StatusCode::Unavailable, "math on the device cpu needs SLEEF, and ", mathLibrary,
                   " cannot be loaded; install it, as Debian's libsleef3");
}

void *findFunction(StringRef name) {
  if (name.starts_with(mathPrefix))
    return openMathLibrary() ? dlsym(openMathLibrary(), name.str().c_str()) : nullptr;
  for (int64_t bytes : {1, 2, 4, 8})
    if (name == getBlockCopyName(bytes))
      return reinterpret_cast<void *>(getBlockCopy(bytes));
  return findHostMath(name);
}

} // namespace kernelfuse::cpu
