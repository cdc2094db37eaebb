// Writes the ops that have options or combiners with a few plain ones.

#include "../Recurrences/Steps.h"
#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"

using namespace mlir;

namespace kernelfuse::kernel {

static bool replace(Tensors &t, Operation *op, ValueRange made) {
  for (auto [result, value] : llvm::zip_equal(op->getResults(), made))
    result.replaceAllUsesWith(
        t.cast(t.convert(value, getElementTypeOrSelf(result)), getShape(result.getType())));
  op->erase();
  return true;
}

void expandCompact(Tensors &t, CompactOp op) {
  Emitter &e = t.e;
  Value mask = op.getMask();
  Value ones = t.mapOne(mask, mask, [&](ValueRange x) { return e(x[0]).toWidth(64); });
  Value before = t.scan(Combiner::Add, ones, {/*axis=*/0, /*exclusive=*/true});
  Value places = t.mapOne(mask, {mask, before},
                          [&](ValueRange x) { return e.select(e(x[0]), x[1], e.i64(-1)); });
  Values made;
  for (auto [number, input] : llvm::enumerate(op.getInputs())) {
    Value fill =
        op.getFill().empty() ? e.zeros(getElementTypeOrSelf(input)).front() : op.getFill()[number];
    Value rows = t.addUnits(places, llvm::to_vector(llvm::seq<int64_t>(1, getRank(input))));
    made.push_back(
        t.scatter(std::nullopt, input, t.broadcast(fill, input), rows, 0, /*unique=*/true));
  }
  made.push_back(t.dropUnits(t.reduce(Combiner::Add, ones, 0), 0));
  replace(t, op, made);
}

/// Makes a named op work in its accumulators' types. Gives whether that is a new op.
template <typename Op>
static bool widen(Tensors &t, Op op) {
  auto isWide = [](Type type) { return getAccumulatorType(type) == type; };
  if (!op.getCombiner() || llvm::all_of(getElementTypes(op->getResults()), isWide))
    return false;
  Values operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    bool isIndex = !isa<FloatType>(getElementTypeOrSelf(operand));
    return isIndex ? operand
                   : t.convert(operand, getAccumulatorType(getElementTypeOrSelf(operand)));
  });
  Operation *wide = t.e.clone(*op);
  wide->setOperands(operands);
  for (Value result : wide->getResults())
    result.setType(
        cast<TensorType>(result.getType()).clone(getAccumulatorType(getElementTypeOrSelf(result))));
  return replace(t, op, wide->getResults());
}

static bool expandScan(Tensors &t, ScanOp op) {
  if (std::optional<Combiner> name = op.getCombiner()) {
    SmallVector<Type> types = getElementTypes(op.getInputs());
    if (op.getExclusive() && op.getInit().empty())
      for (Type type : types)
        op.getInitMutable().append(Value(t.e.constant(getIdentity(*name, type))));
    buildBody(t.e, op.getLoc(), op.getBody(), llvm::to_vector(llvm::concat<Type>(types, types)),
              [&](ValueRange x) {
                return llvm::map_to_vector(llvm::seq(types.size()), [&](size_t i) {
                  return buildNamedCombiner(t.e, op.getLoc(), *name, x[i], x[types.size() + i]);
                });
              });
  }
  return replace(t, op, writeAsLoop(t, op));
}

/// A body's elements keep their order, so they go along one axis.
static bool expandReduce(Tensors &t, ReduceOp op) {
  SmallVector<int64_t> axes(op.getAxes());
  if (axes.size() == 1)
    return replace(t, op, writeAsLoop(t, op));
  llvm::sort(axes);
  Value all = t.getCommon(op.getInputs());
  int64_t axis = axes.back() + 1 - std::ssize(axes);
  auto merged = cast<ReduceOp>(t.e.clone(*op));
  t.e.setInsertionPoint(merged);
  for (OpOperand &input : merged.getInputsMutable())
    input.set(t.merge(t.broadcast(input.get(), all), axes));
  for (OpOperand &first : merged.getInitMutable())
    first.set(t.merge(t.toRank(first.get(), getRank(all)), axes));
  merged.setAxes(axis);
  SmallVector<int64_t> shape(getShape(merged.getInputs().front().getType()));
  shape[axis] = 1;
  t.e.setInsertionPoint(op);
  return replace(t, op, llvm::map_to_vector(merged.getResults(), [&](Value result) {
                   result.setType(cast<TensorType>(result.getType()).clone(shape));
                   return t.addUnits(t.dropUnits(result, axis), axes);
                 }));
}

bool expandToBasics(Tensors &t, Operation *op) {
  t.e.setInsertionPoint(op);
  t.e.setLoc(op->getLoc());
  if (auto scan = dyn_cast<ScanOp>(op))
    return widen(t, scan) || expandScan(t, scan);
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return reduce.getCombiner() ? widen(t, reduce) : expandReduce(t, reduce);
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return widen(t, scatter);
  if (auto compact = dyn_cast<CompactOp>(op)) {
    expandCompact(t, compact);
    return true;
  }
  auto loop = dyn_cast<RecurOp>(op);
  if (!loop || !(loop.getHeads() || loop.getInterval()))
    return false;
  loop.getHeads() ? expandHeads(t, loop) : expandIntervals(t, loop);
  return true;
}

} // namespace kernelfuse::kernel
