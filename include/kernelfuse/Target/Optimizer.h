// Runs LLVM's passes, named as for `opt`.
#pragma once

#include "llvm/Passes/PassBuilder.h"

namespace kernelfuse {

class Optimizer {
public:
  explicit Optimizer(llvm::TargetMachine &machine);

  void run(llvm::Module &module, llvm::StringRef pipeline);
  /// The function may have been changed since the last run.
  void run(llvm::Function &function, llvm::StringRef pipeline);

private:
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder;
};

} // namespace kernelfuse
