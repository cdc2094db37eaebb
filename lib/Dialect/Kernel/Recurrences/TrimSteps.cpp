// kernel-trim-steps: leaves in each step only what must be done in order.

#include "Steps.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/IR/UsedValues.h"
#include "kernelfuse/Passes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/SetOperations.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELTRIMSTEPS
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::kernel {

/// Lets a loop also give the results of a later one that goes through the same states, as the one
/// that keeps them for a gradient does. Says whether it has.
static bool absorb(RecurOp &op, RecurOp later) {
  auto comesBefore = [&](Value value) {
    return !value.getDefiningOp() || value.getDefiningOp()->isBeforeInBlock(op);
  };
  if (!llvm::equal(op.getInit(), later.getInit()) || op.getReverse() != later.getReverse() ||
      !op.getReplayed().empty() || !later.getReplayed().empty() ||
      (op.getKeeps() && later.getKeeps() && op.getInterval() != later.getInterval()) ||
      !llvm::all_of(getUsedValues(later), comesBefore) ||
      !llvm::set_is_subset(later.getInputs(), DenseSet<Value>(llvm::from_range, op.getInputs())))
    return false;
  IRMapping mapping;
  mapping.map(later.getStates(), op.getStates());
  for (auto [slice, input] : llvm::zip_equal(later.getSlices(), later.getInputs()))
    mapping.map(slice, op.getSlices()[llvm::find(op.getInputs(), input) - op.getInputs().begin()]);
  Operation &yield = op.getStep().back();
  unsigned own = yield.getNumOperands();
  OpBuilder builder(&yield);
  for (Operation &inner : later.getStep().without_terminator())
    builder.clone(inner, mapping);
  for (Value value : later.getStep().back().getOperands())
    yield.insertOperands(yield.getNumOperands(), mapping.lookupOrDefault(value));
  mergeEqualOps(op.getStep());
  Values theirs = yield.getOperands().drop_front(own);
  yield.eraseOperands(own, theirs.size());
  size_t states = op.getInit().size();
  if (!llvm::equal(op.getNextStates(), ArrayRef(theirs).take_front(states))) {
    eraseUnused(op.getStep());
    return false;
  }
  if (later.getKeeps())
    keepStates(op, later.getIntervalOrOne());
  Values outputs = addOutputs(op, ArrayRef(theirs).drop_front(states));
  // An output that the loop has already is not stored twice.
  for (auto [output, slice] : llvm::zip_equal(outputs, ArrayRef(theirs).drop_front(states)))
    output = op.getOutputs()[llvm::find(op.getYielded(), slice) - op.getYielded().begin()];
  Emitter e(later.getLoc(), later->getBlock());
  e.setInsertionPoint(later);
  for (auto [from, to] : llvm::zip(later.getResults(), join(op.getFinals(), outputs, op.getKept())))
    from.replaceAllUsesWith(Tensors(e).cast(to, getShape(from.getType())));
  later.erase();
  dropUnused(op);
  return true;
}

static void mergeLoops(func::FuncOp program) {
  mergeEqualOps(program.front());
  // Each is known by its first input.
  DenseMap<Value, SmallVector<RecurOp>> earlier;
  bool hasMerged = false;
  for (RecurOp op : llvm::to_vector(program.getOps<RecurOp>())) {
    SmallVector<RecurOp> &alike = earlier[op.getInputs().front()];
    if (llvm::any_of(alike, [&](RecurOp &first) { return absorb(first, op); }))
      hasMerged = true;
    else
      alike.push_back(op);
  }
  if (hasMerged)
    mergeEqualOps(program.front());
}

void trimSteps(func::FuncOp program) {
  Emitter e(program.getLoc(), &program.front());
  Tensors t(e);
  auto loops = llvm::to_vector(program.getOps<RecurOp>());
  for (RecurOp op : llvm::reverse(loops)) {
    e.setInsertionPoint(op);
    e.setLoc(op.getLoc());
    expandHeads(t, op);
    hoistFromStep(t, op);
    mergeEqualOps(op.getStep());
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
