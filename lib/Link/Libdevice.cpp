// Finds and opens libdevice.

#include "Libdevice.h"

#include "kernelfuse/Link/LinkedModule.h"
#include "kernelfuse/Target/Backend.h"
#include "kernelfuse/Target/Toolkit.h"

#include "llvm/IRReader/IRReader.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/SourceMgr.h"

namespace kernelfuse::link {

void callLibdeviceForMath(llvm::Module &module) {
  static constexpr std::array functions{"acos", "asin",  "atan", "atan2", "cos",   "cosh",
                                        "exp",  "exp10", "exp2", "log",   "log10", "log2",
                                        "pow",  "powi",  "sin",  "sinh",  "tan",   "tanh"};
  for (llvm::Function &intrinsic : llvm::make_early_inc_range(module)) {
    llvm::StringRef name = intrinsic.getName();
    name.consume_back(".i32");
    bool isSingle = name.consume_back(".f32");
    if (!name.consume_front("llvm.") || (!isSingle && !name.consume_back(".f64")) ||
        !llvm::is_contained(functions, name))
      continue;
    intrinsic.replaceAllUsesWith(
        module
            .getOrInsertFunction(concatenate("__nv_", name.str(), isSingle ? "f" : ""),
                                 intrinsic.getFunctionType())
            .getCallee());
    intrinsic.eraseFromParent();
  }
}

std::vector<std::string> getLibdevicePaths() {
  return getToolkitPaths({"nvvm/libdevice/libdevice.10.bc"});
}

std::string findLibdevice() {
  for (const std::string &path : getLibdevicePaths())
    if (llvm::sys::fs::exists(path))
      return path;
  return {};
}

Result<std::unique_ptr<llvm::Module>> openLibdevice(llvm::LLVMContext &context) {
  std::string path = findLibdevice();
  if (path.empty())
    return std::unique_ptr<llvm::Module>();
  llvm::SMDiagnostic error;
  std::unique_ptr<llvm::Module> libdevice = llvm::getLazyIRFileModule(path, error, context);
  if (!libdevice)
    return invalidInput("libdevice at ", path, " cannot be read: ", error.getMessage().str(),
                        "; install the CUDA toolkit again");
  setGpuTarget(*libdevice);
  return libdevice;
}

} // namespace kernelfuse::link
