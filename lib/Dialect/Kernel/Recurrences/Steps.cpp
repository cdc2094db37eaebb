// Makes recurrences, and changes their operands and results.

#include "Steps.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kernelfuse::kernel {

RankedTensorType getStackType(Value slice, int64_t length) {
  SmallVector<int64_t> shape{length};
  llvm::append_range(shape, getShape(slice.getType()));
  return RankedTensorType::get(shape, getElementTypeOrSelf(slice));
}

static Type getSliceType(Value stack) {
  return RankedTensorType::get(getShape(stack.getType()).drop_front(), getElementTypeOrSelf(stack));
}

/// It takes the step, whose terminator gives the results' types.
static RecurOp createAround(OpBuilder &builder, Location loc, const Recurring &how, Region &step,
                            bool keeps) {
  int64_t length = getShape(how.inputs.front().getType()).front();
  SmallVector<Type> types(how.init.getTypes());
  for (Value slice :
       step.front().back().getOperands().drop_front(how.init.size() + how.replayed.size()))
    types.push_back(getStackType(slice, length));
  for (Value state : keeps ? how.init : ValueRange())
    types.push_back(getStackType(
        state, ShapedType::isDynamic(length)
                   ? length
                   : llvm::divideCeilSigned(length, static_cast<int64_t>(*how.interval))));
  auto op = RecurOp::create(
      builder, loc, types, how.init, how.inputs, how.reverse, /*heads=*/Value(),
      /*per_segment=*/false, keeps, how.replayed,
      how.interval ? builder.getI64IntegerAttr(static_cast<int64_t>(*how.interval)) : nullptr);
  op.getBody().takeBody(step);
  return op;
}

RecurOp createRecur(Tensors &t, const Recurring &how, function_ref<Yields(ValueRange)> compute) {
  SmallVector<Type> types(how.init.getTypes());
  llvm::append_range(types, llvm::map_range(join(how.replayed, how.inputs), getSliceType));
  Region step;
  buildBody(t.e, t.e.getLoc(), step, types, [&](ValueRange arguments) {
    Yields yields = compute(arguments);
    Values next = join(yields.states, yields.replayed);
    for (auto [value, state] : llvm::zip(next, arguments))
      value = t.cast(value, getShape(state.getType()));
    return join(next, yields.outputs);
  });
  return createAround(t.e, t.e.getLoc(), how, step, /*keeps=*/false);
}

Value addInput(RecurOp op, Value input) {
  op.getInputsMutable().append(input);
  return op.getStep().addArgument(getSliceType(input), input.getLoc());
}

/// Makes the op again with these outputs, which start with the `old` ones.
static void recreate(RecurOp &op, ValueRange old, ValueRange slices,
                     std::optional<uint64_t> interval, bool keeps) {
  op.getStep().back().setOperands(join(op.getNextStates(), op.getNextReplayed(), slices));
  OpBuilder builder(op);
  RecurOp made =
      createAround(builder, op.getLoc(),
                   {op.getInit(), op.getInputs(), op.getReverse(), op.getReplayed(), interval},
                   op.getBody(), keeps);
  Values from = join(op.getFinals(), old, op.getKept()),
         to = join(made.getFinals(), made.getOutputs().take_front(old.size()), made.getKept());
  for (auto [before, after] : llvm::zip(from, to)) {
    after.setType(before.getType());
    before.replaceAllUsesWith(after);
  }
  std::exchange(op, made).erase();
}

Values addOutputs(RecurOp &op, ValueRange slices) {
  recreate(op, op.getOutputs(), join(op.getYielded(), slices), op.getInterval(), op.getKeeps());
  return op.getOutputs().take_back(slices.size());
}

void dropUnused(RecurOp &op) {
  Values outputs, slices;
  for (auto [output, slice] : llvm::zip_equal(op.getOutputs(), op.getYielded()))
    if (!output.use_empty()) {
      outputs.push_back(output);
      slices.push_back(slice);
    }
  if (outputs.size() < op.getOutputs().size())
    recreate(op, outputs, slices, op.getInterval(), op.getKeeps());
  eraseUnused(op.getStep());
}

void dropUnneeded(RecurOp &op) {
  Block &step = op.getStep();
  DenseSet<Value> follows = findFollowers(step, op.getReplayedStates());
  if (llvm::none_of(join(op.getNextStates(), op.getYielded()),
                    [&](Value value) { return follows.contains(value); })) {
    size_t first = op.getInit().size(), count = op.getReplayed().size();
    step.back().eraseOperands(first, count);
    eraseUnused(step);
    step.eraseArguments(first, count);
    op.getReplayedMutable().clear();
    if (llvm::all_of(op.getKept(), [](Value kept) { return kept.use_empty(); }))
      recreate(op, op.getOutputs(), Values(op.getYielded()), std::nullopt, /*keeps=*/false);
  }
  for (size_t number = op.getInputs().size(); number-- > 0 && op.getInputs().size() > 1;)
    if (auto slice = cast<BlockArgument>(op.getSlices()[number]); slice.use_empty()) {
      op.getStep().eraseArgument(slice.getArgNumber());
      op.getInputsMutable().erase(number);
    }
}

void keepStates(RecurOp &op, int64_t interval) {
  recreate(op, op.getOutputs(), Values(op.getYielded()), interval, /*keeps=*/true);
}

} // namespace kernelfuse::kernel
