// LLVM's NVPTX back end: optimises a module and prints its PTX.
#pragma once

#include "kernelfuse/Target/Architecture.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "llvm/IR/Module.h"

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace kernelfuse {

bool isKernel(const llvm::Function &function);
ParameterLayout getParameterLayout(const llvm::Function &kernel);

class Backend {
public:
  /// Sets the module's target, at the lowest PTX version that its kernels allow.
  Backend(llvm::Module &module, const Architecture &architecture);
  Backend(const Backend &) = delete;
  Backend &operator=(const Backend &) = delete;
  ~Backend();

  /// Inlines everything into the kernels, and drops all that they do not reach.
  void optimize();
  Result<std::string> emitPtx();

private:
  llvm::Module &module;
  std::unique_ptr<llvm::TargetMachine> machine;
};

} // namespace kernelfuse
