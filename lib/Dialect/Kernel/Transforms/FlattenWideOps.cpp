// kernel-flatten-wide-ops: opens up the calls and branches that use very many values, as fusion can
// only split between ops.

#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/Emit/Emitter.h"
#include "kernelfuse/IR/UsedValues.h"
#include "kernelfuse/Passes.h"

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELFLATTENWIDEOPS
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::kernel {

/// Operands and results together.
static constexpr size_t maxWidth = 64;

static bool isWide(Operation *op) {
  return getUsedValues(op).size() + op->getNumResults() > maxWidth;
}

/// An extern may count on its guard, so it keeps one. All else is safe to run and discard.
static void speculate(Block &branch, Int isTaken, Emitter &e) {
  for (Operation &op : llvm::make_early_inc_range(branch.without_terminator())) {
    if (!op.walk([](func::CallOp) { return WalkResult::interrupt(); }).wasInterrupted()) {
      op.moveBefore(e.getInsertionBlock(), e.getInsertionPoint());
      continue;
    }
    op.replaceAllUsesWith(e.ifElse(
        isTaken, [&] { return Values(e.clone(op)->getResults()); },
        [&] { return e.zeros(op.getResultTypes()); }));
  }
}

static void flatten(scf::IfOp branch, Emitter &e) {
  e.setInsertionPoint(branch);
  e.setLoc(branch.getLoc());
  Int condition = e(branch.getCondition());
  if (branch.getNumResults() > 0) {
    speculate(*branch.thenBlock(), condition, e);
    speculate(*branch.elseBlock(), !condition, e);
    branch.replaceAllUsesWith(e.selectEach(condition, branch.thenYield().getOperands(),
                                           branch.elseYield().getOperands()));
  }
  branch.erase();
}

void flattenWideOps(func::FuncOp program, const SymbolTable &symbols) {
  SmallVector<func::CallOp> calls;
  program.walk([&](func::CallOp call) { calls.push_back(call); });
  inlineCalls(std::move(calls), symbols, [](func::CallOp call, func::FuncOp callee) {
    return !callee.isExternal() && isWide(call);
  });
  Emitter e(program.getLoc(), &program.front());
  program.walk([&](scf::IfOp branch) {
    if (isWide(branch))
      flatten(branch, e);
  });
}

namespace {
struct FlattenWideOps : impl::KernelFlattenWideOpsBase<FlattenWideOps> {
  void runOnOperation() override {
    if (failed(normalizePrograms(getOperation())))
      return signalPassFailure();
    SymbolTable symbols(getOperation());
    for (func::FuncOp program : getPrograms(getOperation()))
      flattenWideOps(program, symbols);
  }
};
} // namespace

} // namespace kernelfuse::kernel
