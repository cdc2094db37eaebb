// What kernel.recur means.

#include "Constraints.h"
#include "kernelfuse/Dialect/Kernel/IR/Tensors.h"
#include "kernelfuse/IR/UsedValues.h"

using namespace mlir;

namespace kernelfuse::kernel {

static RankedTensorType getSliceType(Value stack) {
  auto type = cast<RankedTensorType>(stack.getType());
  return type.clone(type.getShape().drop_front());
}

static SmallVector<Type> getSliceTypes(ValueRange stacks) {
  return llvm::map_to_vector(stacks, [](Value stack) -> Type { return getSliceType(stack); });
}

static Values getStepped(RecurOp op) {
  return join(op.getInputs(), op.getHeads() ? ValueRange(op.getHeadsMutable()) : ValueRange());
}

LogicalResult RecurOp::verify() {
  if (getInit().empty() || getInputs().empty())
    return emitOpError("needs at least one state in init(...), and one tensor in over(...)");
  if (getNumResults() < getInit().size() * (getKeeps() ? 2 : 1))
    return emitOpError() << "needs a result for each final state"
                         << (getKeeps() ? ", and one for each that is kept" : "");
  if (failed(verifyEndOfBody(*this)))
    return failure();
  Values stepped = join(getStepped(*this), getOutputs());
  for (Value stack : join(join(stepped, getReplayed(), getKept()),
                          getPerSegment() ? ValueRange(getInit()) : ValueRange()))
    if (getRank(stack) == 0)
      return emitOpError() << "has " << stack.getType() << " where it needs slices along axis 0";
  if (failed(verifyCompatibleDims(llvm::map_to_vector(
          stepped, [](Value stack) { return getShape(stack.getType()).front(); }))))
    return emitOpError("needs one length on axis 0 of its inputs, heads and outputs");
  if (getPerSegment() && !getHeads())
    return emitOpError("has a state for each segment, so it needs heads(...)");
  if (getKeeps() + !getReplayed().empty() + static_cast<bool>(getHeads()) > 1)
    return emitOpError("may have only one of heads, keep and replay");
  if (getInterval().has_value() != (getKeeps() || !getReplayed().empty()) ||
      !llvm::isPowerOf2_64(getInterval().value_or(1)) || getInterval() > maxInterval)
    return emitOpError() << "has 'every' if, and only if, it has keep or replay, and that is a "
                            "power of two up to "
                         << maxInterval;
  return success();
}

LogicalResult RecurOp::verifyRegions() {
  SmallVector<Type> state = getPerSegment() ? getSliceTypes(getInit())
                                            : llvm::to_vector(getInit().getTypes()),
                    takes = state;
  takes.append(getSliceTypes(getReplayed()));
  SmallVector<Type> yields = takes;
  takes.append(getSliceTypes(getInputs()));
  yields.append(getSliceTypes(getOutputs()));
  if (failed(verifyTypes(*this, "body arguments", getStep().getArgumentTypes(), takes,
                         "; take each state, and then a slice of each input")) ||
      failed(verifyTypes(*this, "yielded values", getStep().back().getOperandTypes(), yields,
                         "; yield each next state, and then a slice of each output")) ||
      failed(verifyTypes(*this, "final states", getFinals().getTypes(), state)) ||
      (getKeeps() && failed(verifyTypes(*this, "kept states", getSliceTypes(getKept()), state))))
    return failure();
  for (Type type : getHeads() ? ArrayRef(state) : ArrayRef<Type>())
    if (getBroadcastShape({type, getSliceType(getHeads())}) != llvm::to_vector(getShape(type)))
      return emitOpError() << "has heads whose slices do not broadcast to the state " << type;
  DenseSet<Value> followers = findFollowers(getStep(), getStates());
  if (llvm::any_of(getNextReplayed(), [&](Value next) { return followers.contains(next); }))
    return emitOpError("replays states in the other direction, so they cannot depend on its own");
  return success();
}

static void requireSame(Sizes &sizes, const Exprs &given, const Exprs &wanted, const Twine &what) {
  for (auto [own, its] : llvm::zip(llvm::reverse(given), llvm::reverse(wanted)))
    sizes.requireEqual(own, its, what + " has size {} where its state has {}; they must be equal");
}

/// Gives the step's values their sizes.
static void inferStep(RecurOp op, Sizes &sizes, AffineExpr length, AffineExpr stretches) {
  auto getSlice = [&](Value stack) { return Exprs(llvm::drop_begin(sizes.getSizes(stack))); };
  SmallVector<Exprs> arguments;
  for (Value init : op.getInit())
    arguments.push_back(op.getPerSegment() ? getSlice(init) : sizes.getSizes(init));
  for (Value stack : join(op.getReplayed(), op.getInputs()))
    arguments.push_back(getSlice(stack));
  for (Value stack : getStepped(op))
    sizes.requireEqual(sizes.getSizes(stack).front(), length,
                       "the inputs have {} and {} steps on axis 0; they must be equal");
  for (Value kept : op.getReplayed())
    sizes.requireEqual(sizes.getSizes(kept).front(), stretches,
                       "{} states are kept, and the steps need {}; give those of the same inputs");
  for (const Exprs &state :
       ArrayRef(arguments).take_front(op.getHeads() ? op.getInit().size() : 0)) {
    Exprs flags = getSlice(op.getHeads());
    for (auto [size, stated, its] :
         llvm::zip(llvm::reverse(flags), llvm::reverse(getShape(op.getHeads().getType())),
                   llvm::reverse(state)))
      if (stated == 1)
        size = its;
    requireSame(sizes, flags, state, "a slice of the heads");
  }
  sizes.inferBlock(op.getStep(), arguments);
  for (auto [next, state] : llvm::zip(join(op.getNextStates(), op.getNextReplayed()), arguments))
    requireSame(sizes, sizes.getSizes(next), state, "a next state");
}

Exprs RecurOp::inferSizes(Sizes &sizes, unsigned result) {
  int64_t interval = getIntervalOrOne();
  AffineExpr length = sizes.getSizes(getInputs().front()).front(),
             stretches = (length + interval - 1).floorDiv(interval);
  if (result == 0)
    inferStep(*this, sizes, length, stretches);
  size_t states = getInit().size(), firstKept = states + getOutputs().size();
  if (result < states)
    return sizes.getSizes(getStates()[result]);
  bool isKept = result >= firstKept;
  Exprs shape =
      sizes.getSizes(isKept ? getStates()[result - firstKept] : getYielded()[result - states]);
  shape.insert(shape.begin(), isKept ? stretches : length);
  sizes.requireCountable(shape, getInputs());
  return shape;
}

} // namespace kernelfuse::kernel
