// kernel-trim-steps: leaves in each step only what must be done in order.

#include "Steps.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/Passes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELTRIMSTEPS
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::kernel {

void trimSteps(func::FuncOp program) {
  Emitter e(program.getLoc(), &program.front());
  Tensors t(e);
  auto loops = llvm::to_vector(program.getOps<RecurOp>());
  for (RecurOp op : llvm::reverse(loops)) {
    e.setInsertionPoint(op);
    e.setLoc(op.getLoc());
    expandHeads(t, op);
    hoistFromStep(t, op);
    dropUnneeded(op);
    mergeEqualOps(op.getStep());
    contractStep(op);
    sinkFromStep(t, op);
  }
  if (loops.size() > 1)
    mergeLoops(program);
}

namespace {
struct TrimSteps : impl::KernelTrimStepsBase<TrimSteps> {
  void runOnOperation() override {
    if (failed(normalizePrograms(getOperation())))
      return signalPassFailure();
    llvm::for_each(getPrograms(getOperation()), trimSteps);
  }
};
} // namespace

} // namespace kernelfuse::kernel
