// Takes kernels from a plan down to verified LLVM IR.

#include "Kernels.h"

#include "kernelfuse/Compiler/Pipeline.h"
#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"
#include "kernelfuse/Host/HostJit.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace kernelfuse {

std::unique_ptr<LinkedModule> lowerKernels(const SymbolTable &symbols,
                                           ArrayRef<std::string> kernels) {
  SetVector<Operation *> needed;
  for (const std::string &name : kernels)
    needed.insert(symbols.lookup(name));
  OwningOpRef<ModuleOp> module = ModuleOp::create(symbols.getOp()->getLoc());
  for (size_t i = 0; i < needed.size(); ++i) {
    module->push_back(needed[i]->clone());
    if (std::optional<SymbolTable::UseRange> uses = SymbolTable::getSymbolUses(needed[i]))
      for (const SymbolTable::SymbolUse &use : *uses)
        if (Operation *used = symbols.lookup(use.getSymbolRef().getRootReference()))
          needed.insert(used);
  }
  PassManager passes(module->getContext());
  passes.enableVerifier(verifiesEachPass());
  addKernelLoweringPasses(passes);
  return failed(passes.run(*module)) ? nullptr : LinkedModule::translate(*module);
}

std::unique_ptr<Backend> finishModule(LinkedModule &linked, const ModuleTarget &target,
                                      ArrayRef<File> libraries, MathLibrary math) {
  auto backend = std::make_unique<Backend>(*linked.module, *target.architecture);
  bool onHost = math == MathLibrary::Host;
  if (failed(linked.link(libraries)) || (!onHost && failed(linked.linkLibdevice())))
    return nullptr;
  backend->optimize();
  bool sound = succeeded(linked.verify([&](StringRef name) {
    return onHost ? findHostMath(name) != nullptr : isProvidedByDriver(name);
  }));
  for (const llvm::Function &kernel : llvm::make_filter_range(*linked.module, isKernel))
    if (int64_t bytes = getParameterLayout(kernel).getBytes(); bytes > target.budget) {
      emitError(linked.locate(kernel),
                describeExcess("kernel '" + kernel.getName().str() + "'", bytes, target.budget));
      sound = false;
    }
  return sound && !linked.hasFailed() ? std::move(backend) : nullptr;
}

std::vector<std::string> getRepresentativeKernels(ModuleOp module) {
  llvm::StringSet<> repeats;
  module.walk([&](plan::LaunchOp launch) {
    if (launch->getParentOp()->getNextNode())
      repeats.insert(launch.getKernel());
  });
  std::vector<std::string> kernels;
  for (Operation &op : module.getOps())
    if (op.hasAttr(plan::kernelAttrName) || op.hasAttr("nvvm.kernel"))
      if (StringRef name = SymbolTable::getSymbolName(&op); !repeats.contains(name))
        kernels.push_back(name.str());
  return kernels;
}

} // namespace kernelfuse
