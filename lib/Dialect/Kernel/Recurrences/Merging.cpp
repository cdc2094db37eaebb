// Merges the loops that go through the same states.

#include "Steps.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/IR/UsedValues.h"

#include "llvm/ADT/SetOperations.h"

using namespace mlir;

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

void mergeLoops(func::FuncOp program) {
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

} // namespace kernelfuse::kernel
