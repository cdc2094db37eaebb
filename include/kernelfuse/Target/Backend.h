// LLVM's NVPTX back end: optimises a module and prints its PTX.
#pragma once

#include "kernelfuse/Target/Architecture.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "llvm/IR/Module.h"

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace kernelfuse {

void setGpuTarget(llvm::Module &module);
/// For kernels whose whole warps make each shuffle together. Equal shuffles are then made once, and
/// unused ones not at all, so a part of a state that is constant costs next to nothing.
void markShufflesPure(llvm::Module &module);

bool isKernel(const llvm::Function &function);
ParameterLayout getParameterLayout(const llvm::Function &kernel);

class Backend {
public:
  /// It takes the lowest PTX version that the module's kernels allow, and that its functions ask
  /// for. `processor` is the architecture's name, perhaps with a suffix.
  Backend(llvm::Module &module, const Architecture &architecture, llvm::StringRef processor);
  Backend(const Backend &) = delete;
  Backend &operator=(const Backend &) = delete;
  ~Backend();

  /// Inlines everything into the kernels, and drops all that neither they nor the `exported`
  /// symbols reach.
  void optimize(llvm::ArrayRef<std::string> exported);
  Result<std::string> emitPtx();

private:
  llvm::Module &module;
  const Architecture &architecture;
  std::unique_ptr<llvm::TargetMachine> machine;
};

} // namespace kernelfuse
