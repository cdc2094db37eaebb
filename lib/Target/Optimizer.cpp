// Runs LLVM's passes, named as for `opt`.

#include "kernelfuse/Target/Optimizer.h"

#include "llvm/Support/VirtualFileSystem.h"

using namespace llvm;

namespace kernelfuse {

/// LLVM's own static is safe too, but ThreadSanitizer cannot see its guard.
static IntrusiveRefCntPtr<vfs::FileSystem> getFiles() {
  static const IntrusiveRefCntPtr<vfs::FileSystem> files = vfs::getRealFileSystem();
  return files;
}

Optimizer::Optimizer(TargetMachine &machine)
    : builder(&machine, PipelineTuningOptions(), std::nullopt, nullptr, getFiles()) {
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
}

void Optimizer::run(Module &module, StringRef pipeline) {
  ModulePassManager passes;
  cantFail(builder.parsePassPipeline(passes, pipeline));
  passes.run(module, modules);
}

void Optimizer::run(Function &function, StringRef pipeline) {
  FunctionPassManager passes;
  cantFail(builder.parsePassPipeline(passes, pipeline));
  functions.invalidate(function, PreservedAnalyses::none());
  passes.run(function, functions);
}

} // namespace kernelfuse
