// kernel-sink-scalars: moves each computation down to its first use, but never past a barrier.

#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"
#include "kernelfuse/IR/PostOrder.h"
#include "kernelfuse/IR/UsedValues.h"
#include "kernelfuse/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELSINKSCALARS
#include "kernelfuse/Passes.h.inc"

/// Calls are pure, though upstream cannot know. Some loads are so near that they count too.
static bool hasNoEffect(Operation *op) {
  if (auto load = dyn_cast<block::LoadOp>(op))
    return load.getShared() || (load.getAgain() && load.getConstant());
  if (!isa<scf::IfOp>(op))
    return isa<func::CallOp>(op) || isMemoryEffectFree(op);
  return llvm::all_of(op->getRegions(), [](Region &arm) {
    return llvm::all_of(llvm::make_pointer_range(arm.getOps()), hasNoEffect);
  });
}

static bool isScalar(Operation *op) {
  return op->getNumOperands() > 0 && op->getNumResults() > 0 && hasNoEffect(op);
}

static SmallVector<Operation *> getSources(Operation *op) {
  return llvm::map_to_vector(getUsedValues(op), [](Value value) { return value.getDefiningOp(); });
}

static void sinkBetweenBarriers(Block *block) {
  SmallVector<Operation *> ops;
  for (Operation &op : llvm::make_early_inc_range(*block)) {
    if (isa<block::ScanOp, block::SyncOp, block::SyncWarpOp, NVVM::Barrier0Op, NVVM::SyncWarpOp>(
            op) ||
        !op.getNextNode())
      sinkToUses<Operation *>(std::exchange(ops, {}), isScalar, getSources,
                              [](Operation *moved, Operation *user) { moved->moveBefore(user); });
    else
      ops.push_back(&op);
  }
}

namespace {
struct SinkScalars : impl::KernelSinkScalarsBase<SinkScalars> {
  void runOnOperation() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      if (function->hasAttr(plan::kernelAttrName))
        function.walk(sinkBetweenBarriers);
  }
};
} // namespace

} // namespace kernelfuse
