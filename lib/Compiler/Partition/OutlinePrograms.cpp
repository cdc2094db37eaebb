// kernel-outline-programs: moves what can be compiled out of another compiler's functions.

#include "Pieces.h"
#include "kernelfuse/Compiler/Pipeline.h"
#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"

#include "mlir/Interfaces/ControlFlowInterfaces.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELOUTLINEPROGRAMS
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::partition {

static void outlineRegion(Region &region, func::FuncOp function, Support &support) {
  for (Block &block : region)
    for (Operation *op : outlineBlock(block, function, support)) {
      if (StringRef reason = support.judge(op).reason; !reason.empty()) {
        std::string name = ("'" + op->getName().getStringRef() + "'").str();
        emitRemark(op->getLoc()) << name << " stays out of the programs: "
                                 << (reason.consume_front(name + " op") ? "it" : "") << reason;
      }
      // Only of these is it known that their regions run as a function's body does.
      if (isa<RegionBranchOpInterface>(op) && !op->hasTrait<OpTrait::IsIsolatedFromAbove>())
        for (Region &inner : op->getRegions())
          outlineRegion(inner, function, support);
    }
}

static void outlineModule(ModuleOp module) {
  Support support(module);
  auto isProgram = [](Operation *op) { return op->hasAttr(kernel::programAttrName); };
  SmallVector<func::FuncOp> callers, whole;
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    if (!isProgram(function))
      (support.judge(function).role == Role::Foreign || function.isPublic() ? callers : whole)
          .push_back(function);
  for (func::FuncOp function : callers)
    outlineRegion(function.getBody(), function, support);
  // A private function that can be compiled whole has mostly become part of its callers' programs.
  DenseSet<Operation *> called(
      llvm::from_range,
      listSymbols(llvm::filter_to_vector(llvm::make_pointer_range(module.getOps()), isProgram),
                  support.symbols));
  for (func::FuncOp function : whole)
    if (!called.contains(function))
      outlineRegion(function.getBody(), function, support);
}

namespace {
struct OutlinePrograms : impl::KernelOutlineProgramsBase<OutlinePrograms> {
  /// It tries the importer and fusion on each op.
  void getDependentDialects(DialectRegistry &registry) const override {
    createKernelImportOps()->getDependentDialects(registry);
    createKernelFuseOps()->getDependentDialects(registry);
  }

  void runOnOperation() override {
    SmallVector<ModuleOp> modules;
    getOperation().walk([&](ModuleOp module) { modules.push_back(module); });
    llvm::for_each(modules, outlineModule);
  }
};
} // namespace

} // namespace kernelfuse::partition
