// Moves ops out of a step, to before the loop and to after it.

#include "Steps.h"
#include "kernelfuse/IR/UsedValues.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kernelfuse::kernel {

/// Then no result seems to depend on what only another one needs.
static void splitMaps(Block &step) {
  for (MapOp map : llvm::to_vector(step.getOps<MapOp>())) {
    if (map.getNumResults() == 1)
      continue;
    OpBuilder builder(map);
    for (OpResult result : map.getOutputs()) {
      auto own = MapOp::create(builder, map.getLoc(), result.getType(), map.getInputs());
      IRMapping mapping;
      map.getBody().cloneInto(&own.getBody(), mapping);
      Operation &yield = own.getBody().front().back();
      yield.setOperands(yield.getOperand(result.getResultNumber()));
      eraseUnused(own.getBody().front());
      result.replaceAllUsesWith(own.getResult(0));
    }
    map.erase();
  }
}

/// What needs only the shape of a step's value gets that from a copy of the step, which stands
/// before the loop and of which no element is ever computed.
static void detachShapes(Tensors &t, RecurOp op) {
  Block &step = op.getStep();
  auto makeEmpty = [&](Value like, size_t dropped) -> Value {
    return tensor::EmptyOp::create(t.e, ArrayRef(t.getSizes(like)).drop_front(dropped),
                                   getElementTypeOrSelf(like));
  };
  IRMapping copies;
  copies.map(op.getStates(), op.getInit());
  for (auto [slice, stack] : llvm::zip_equal(step.getArguments().drop_front(op.getInit().size()),
                                             join(op.getReplayed(), op.getInputs())))
    copies.map(slice, makeEmpty(stack, 1));
  SmallVector<Operation *> made;
  for (Operation &inner : step.without_terminator())
    if (inner.getNumResults() > 0)
      made.push_back(t.e.clone(inner, copies));
  for (Operation &inner : step.without_terminator())
    for (OpOperand &use : inner.getOpOperands())
      if (!readsElements(use) && use.get().getParentBlock() == &step) {
        Value copy = copies.lookup(use.get());
        use.set(isa<TensorType>(copy.getType()) ? makeEmpty(copy, 0) : copy);
      }
  for (Operation *copy : llvm::reverse(made))
    if (copy->use_empty())
      copy->erase();
}

static bool isAnyOf(ValueRange values, const DenseSet<Value> &set) {
  return llvm::any_of(values, [&](Value value) { return set.contains(value); });
}

/// The step's ops that these values need.
static DenseSet<Value> findNeeded(Block &step, ValueRange wanted) {
  DenseSet<Value> needed(llvm::from_range, wanted);
  for (Operation &op : llvm::reverse(step))
    if (isAnyOf(op.getResults(), needed))
      needed.insert_range(getUsedValues(&op));
  return needed;
}

void hoistFromStep(Tensors &t, RecurOp &op) {
  dropUnused(op);
  Block &step = op.getStep();
  t.e.setInsertionPoint(op);
  splitMaps(step);
  detachShapes(t, op);
  eraseUnused(step);
  DenseSet<Value> varying = findFollowers(step, step.getArguments());
  for (Operation &inner : llvm::make_early_inc_range(step.without_terminator()))
    if (!isAnyOf(inner.getResults(), varying))
      inner.moveBefore(op);

  DenseSet<Value> carried = findFollowers(step, join(op.getStates(), op.getReplayedStates()));
  Values hoisted;
  for (Operation &inner : step)
    if (isa<CollectiveOpInterface, GatherOp>(inner) && !carried.contains(inner.getResult(0)))
      llvm::append_range(hoisted, inner.getResults());
  DenseSet<Value> needed = findNeeded(step, hoisted);
  OpFoldResult length = t.getSizes(op.getInputs().front()).front();
  int64_t stated = getShape(op.getInputs().front().getType()).front();
  IRMapping stacks;
  for (auto [slice, input] : llvm::zip_equal(op.getSlices(), op.getInputs()))
    if (needed.contains(slice))
      stacks.map(slice, t.cast(input, getStackType(slice, stated).getShape()));
  for (Operation &inner : step)
    if (isAnyOf(inner.getResults(), needed))
      stackOp(t, &inner, length, stacks);
  for (Value value : hoisted)
    value.replaceAllUsesWith(addInput(op, stacks.lookup(value)));
  eraseUnused(step);
}

void sinkFromStep(Tensors &t, RecurOp &op) {
  Block &step = op.getStep();
  DenseSet<Value> chain = findNeeded(step, join(op.getNextStates(), op.getNextReplayed()));
  Values firsts;
  for (Operation &inner : step)
    if (!isa<MapOp>(inner) && !isAnyOf(inner.getResults(), chain))
      llvm::append_range(firsts, inner.getResults());
  DenseSet<Value> sunk = findFollowers(step, firsts);
  // Where the loop has to store what is handed on, that is then no larger than its states.
  for (auto maps = llvm::to_vector(step.getOps<MapOp>()); MapOp map : llvm::reverse(maps))
    if (llvm::all_of(map->getUsers(),
                     [&](Operation *user) { return isAnyOf(user->getResults(), sunk); }))
      sunk.insert_range(map.getResults());
  SmallVector<Operation *> ops;
  SetVector<Value> handed;
  for (Operation &inner : step)
    if (isAnyOf(inner.getResults(), sunk)) {
      ops.push_back(&inner);
      for (Value used : getUsedValues(&inner))
        if (used.getParentBlock() == &step && !sunk.contains(used))
          handed.insert(used);
    }
  if (ops.empty())
    return;
  IRMapping stacks;
  t.e.setInsertionPoint(op);
  int64_t stated = getShape(op.getInputs().front().getType()).front();
  for (auto [slice, input] : llvm::zip_equal(op.getSlices(), op.getInputs()))
    if (handed.remove(slice))
      stacks.map(slice, t.cast(input, getStackType(slice, stated).getShape()));
  stacks.map(handed, addOutputs(op, handed.getArrayRef()));
  t.e.setInsertionPointAfter(op);
  OpFoldResult length = t.getSizes(op.getInputs().front()).front();
  for (Operation *inner : ops)
    stackOp(t, inner, length, stacks);
  for (auto [output, slice] : llvm::zip_equal(op.getOutputs(), op.getYielded()))
    if (sunk.contains(slice))
      output.replaceAllUsesWith(t.cast(stacks.lookup(slice), getShape(output.getType())));
  dropUnused(op);
}

} // namespace kernelfuse::kernel
