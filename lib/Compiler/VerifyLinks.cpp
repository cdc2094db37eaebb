// kernel-verify-links: refuses any kernel that needs a symbol which nothing defines.

#include "Kernels.h"
#include "kernelfuse/Compiler/Pipeline.h"
#include "kernelfuse/Dialect/Kernel/IR/ModuleTarget.h"
#include "kernelfuse/Files/Files.h"
#include "kernelfuse/IR/Diagnostics.h"

#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELVERIFYLINKS
#include "kernelfuse/Passes.h.inc"

namespace {
struct VerifyLinks : impl::KernelVerifyLinksBase<VerifyLinks> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    OpPassManager passes(ModuleOp::getOperationName());
    addLoweringToNvvm(passes);
    passes.getDependentDialects(registry);
  }

  LogicalResult verify(ModuleOp copy) {
    std::vector<File> files;
    for (const std::string &path : libraries) {
      Result<File> file = readFile(path);
      if (!file.ok())
        return emitStatus(copy.getLoc(), file.getStatus());
      files.push_back(std::move(*file));
    }
    PassManager passes(&getContext());
    passes.addPass(createKernelImportOps());
    addPlanningPasses(passes);
    if (failed(passes.run(copy)))
      return failure();
    std::unique_ptr<link::LinkedModule> linked =
        lowerKernels(SymbolTable(copy), getRepresentativeKernels(copy));
    ModuleTarget target = *ModuleTarget::get(copy);
    return success(linked &&
                   succeeded(linked->link(
                       files, {.architecture = target.architecture, .budget = target.budget})) &&
                   succeeded(linked->emitPtx()));
  }

  void runOnOperation() override {
    OwningOpRef<ModuleOp> copy = getOperation().clone();
    if (failed(verify(*copy)))
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace

} // namespace kernelfuse
