// Writes a scan or a reduction as the loop that it means.

#include "Steps.h"
#include "kernelfuse/IR/CloneBody.h"

using namespace mlir;

namespace kernelfuse::kernel {

static Value moveAxis(Tensors &t, Value tensor, int64_t from, int64_t to) {
  auto order = llvm::to_vector(llvm::seq(getRank(tensor)));
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return t.transpose(tensor, order);
}

/// Flags the first step of each segment.
static Value findStarts(Tensors &t, Value all, const Tensors::Scanning &how) {
  Emitter &e = t.e;
  OpFoldResult length = t.getSizes(all)[how.axis];
  Value position = t.iota(length, how.axis, getRank(all)), end = e.toBits(t.toIndex(length));
  Value heads = how.heads ? t.broadcast(how.heads, all) : e.boolean(false);
  if (how.heads && how.reverse)
    return t.shift(heads, how.axis, /*reverse=*/true, e.boolean(true));
  return t.mapOne(all, {position, heads}, [&](ValueRange x) -> Value {
    return e(x[0]).equals(how.reverse ? e(end) - 1 : e.i64(0)) | e(x[1]);
  });
}

static RecurOp createLoop(Tensors &t, ValueRange operands, ValueRange init, Block &combiner,
                          const Tensors::Scanning &how) {
  Emitter &e = t.e;
  Value all = t.getCommon(how.heads ? join(operands, how.heads) : Values(operands));
  MixedSizes sizes = t.getSizes(all);
  sizes.erase(sizes.begin() + how.axis);
  Values first, inputs;
  for (auto [number, zero] : llvm::enumerate(e.zeros(getElementTypes(operands)))) {
    first.push_back(t.splat(zero, sizes));
    if (!init.empty())
      first.back() =
          t.broadcast(t.dropUnits(t.toRank(init[number], getRank(all)), how.axis), first.back());
  }
  bool restarts = init.empty() || how.heads;
  for (Value operand : restarts ? join(operands, findStarts(t, all, how)) : Values(operands))
    inputs.push_back(moveAxis(t, t.broadcast(operand, all), how.axis, 0));
  size_t width = operands.size();
  return createRecur(t, {first, inputs, how.reverse}, [&](ValueRange slices) {
    Values both = t.map(slices.front(), join(first, slices), [&](ValueRange x) {
      Int starts = restarts ? e(x.back()) : e.boolean(false);
      ValueRange state = x.slice(width, width), element = x.slice(2 * width, width);
      Values before =
          init.empty() ? Values(state) : e.selectEach(starts, x.take_front(width), state);
      Values after = cloneBody(e, combiner, join(before, element));
      after = init.empty() ? e.selectEach(starts, element, after) : after;
      return join(after, how.exclusive ? before : after);
    });
    return Yields{
        Values(ArrayRef(both).take_front(width)), {}, Values(ArrayRef(both).drop_front(width))};
  });
}

Values writeAsLoop(Tensors &t, ScanOp op) {
  int64_t axis = op.getAxisAttr().getInt();
  RecurOp loop = createLoop(t, op.getInputs(), op.getInit(), op.getBody().front(),
                            {axis, op.getExclusive(), op.getReverse(), op.getHeads()});
  return llvm::map_to_vector(loop.getOutputs(), [&](Value output) {
    return t.cast(moveAxis(t, output, 0, axis), getShape(op.getType(0)));
  });
}

Values writeAsLoop(Tensors &t, ReduceOp op) {
  int64_t axis = op.getAxes().front();
  RecurOp loop = createLoop(t, op.getInputs(), op.getInit(), op.getBody().front(), {axis});
  return llvm::map_to_vector(loop.getFinals(), [&](Value last) {
    return t.cast(t.addUnits(last, axis), getShape(op.getType(0)));
  });
}

} // namespace kernelfuse::kernel
