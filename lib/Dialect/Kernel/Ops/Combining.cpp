// What kernel.scan and kernel.reduce mean.

#include "Constraints.h"
#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"
#include "kernelfuse/IR/CloneBody.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kernelfuse::kernel {

/// What scans and reductions have in common. `shape` is that of the elements.
template <typename Op>
static LogicalResult verifyCombining(Op op, ArrayRef<int64_t> shape, ArrayRef<int64_t> axes) {
  SmallVector<Type> state = getElementTypes(op.getInputs());
  if (state.empty())
    return op.emitOpError("needs at least one operand");
  if (op.getCombiner().has_value() != op.getBody().empty())
    return op.emitOpError() << "needs either a named combiner or a body"
                            << (op.getCombiner() ? ", and not both"
                                                 : "; the names are " + listCombiners());
  if (failed(verifyEndOfBody(op)) ||
      failed(verifyTypes(op, "result elements", getElementTypes(op.getOutputs()), state,
                         "; to accumulate in another type, convert the operand first")))
    return failure();
  for (Type type : state)
    if (op.getCombiner() && !suits(*op.getCombiner(), type))
      return op.emitOpError() << "cannot combine " << type << " with '"
                              << stringifyCombiner(*op.getCombiner())
                              << "'; convert the operand, or write a body";
  if (op.getInit().empty())
    return success();
  if (failed(verifyTypes(op, "init values", getElementTypes(op.getInit()), state)))
    return failure();

  SmallVector<int64_t> line(shape);
  for (int64_t axis : axes)
    line[axis] = 1;
  for (Type type : op.getInit().getTypes()) {
    bool fits = getShape(type).size() <= line.size();
    for (auto [size, wanted] : llvm::zip(llvm::reverse(getShape(type)), llvm::reverse(line)))
      fits &= size == 1 || (wanted != 1 && succeeded(verifyCompatibleDims({size, wanted})));
    if (!fits)
      return op.emitOpError() << "has an init of " << type
                              << "; it must be a scalar, or broadcast to " << describeShape(line);
  }
  return success();
}

template <typename Op>
static LogicalResult verifyCombinerBody(Op op) {
  if (op.getBody().empty())
    return success();
  SmallVector<Type> state = getElementTypes(op.getInputs());
  return verifyBody(op, llvm::to_vector(llvm::concat<Type>(state, state)), state);
}

/// The shape of the elements that are combined.
static Exprs inferCombined(Sizes &sizes, ValueRange elements, ValueRange init) {
  Exprs shape = sizes.broadcast(elements);
  sizes.requireCountable(shape, elements);
  for (Value first : init) {
    Exprs own = sizes.getSizes(first);
    for (auto [d, stated] : llvm::enumerate(getShape(first.getType())))
      if (size_t at = shape.size() - own.size() + d; stated != 1)
        sizes.requireEqual(own[d], shape[at],
                           "init has size {} and the operands {} in dimension " + Twine(at) +
                               "; they must be equal");
  }
  return shape;
}

static Values getElements(ScanOp scan) {
  Values elements(scan.getInputs());
  if (scan.getHeads())
    elements.push_back(scan.getHeads());
  return elements;
}

LogicalResult ScanOp::verify() {
  FailureOr<SmallVector<int64_t>> shape = verifyBroadcast(*this, getElements(*this));
  int64_t axis = getAxisAttr().getInt();
  if (failed(shape) || failed(verifyAxis(*this, axis, shape->size())) ||
      failed(verifyCombining(*this, *shape, axis)))
    return failure();
  if (getExclusive() && !getCombiner() && getInit().empty())
    return emitOpError(
        "is exclusive and has a body, so its first result has no value; give it init(...)");
  return verifyResultShapes(*this, getOutputs(), *shape);
}

LogicalResult ScanOp::verifyRegions() { return verifyCombinerBody(*this); }

Exprs ScanOp::inferSizes(Sizes &sizes, unsigned result) {
  return result > 0 ? sizes.getSizes(getResult(0))
                    : inferCombined(sizes, getElements(*this), getInit());
}

Elements ScanOp::getSources(Indexing &indexing, const Element &element) {
  return indexing.atSameIndices(getOperands(), element);
}

Domain ScanOp::getDomain(Sizes &sizes, unsigned) {
  return {sizes.getSizes(getResult(0)), {getAxisAttr().getInt()}};
}

Outcome ScanOp::buildCollective(ElementBuilder &builder, const Element &, ValueRange sources) {
  assert(!getCombiner() && !getHeads() && "combiners are expanded first");
  return {builder.scan(getBody(), sources.take_front(getNumResults()),
                       sources.drop_front(getNumResults()), getExclusive(), getReverse())};
}

LogicalResult ReduceOp::verify() {
  FailureOr<SmallVector<int64_t>> shape = verifyBroadcast(*this, getInputs());
  if (failed(shape))
    return failure();
  if (getAxes().empty())
    return emitOpError("needs at least one axis");
  SmallVector<int64_t> reduced(*shape);
  for (int64_t axis : getAxes()) {
    if (failed(verifyAxis(*this, axis, shape->size())))
      return failure();
    if (llvm::count(getAxes(), axis) > 1)
      return emitOpError() << "names axis " << axis << " twice";
    reduced[axis] = 1;
  }
  if (failed(verifyCombining(*this, *shape, getAxes())))
    return failure();
  return verifyResultShapes(*this, getOutputs(), reduced);
}

LogicalResult ReduceOp::verifyRegions() { return verifyCombinerBody(*this); }

Exprs ReduceOp::inferSizes(Sizes &sizes, unsigned result) {
  if (result > 0)
    return sizes.getSizes(getResult(0));
  Exprs shape = inferCombined(sizes, getInputs(), getInit());
  AffineExpr one = sizes.getConstant(1), length = one, lines = one;
  for (int64_t axis : getAxes())
    length = length * std::exchange(shape[axis], one);
  if (getNonempty() || (!getCombiner() && getInit().empty())) {
    for (AffineExpr size : shape)
      lines = lines * size;
    sizes.require((sizes.onHost(length) > 0) | sizes.onHost(lines).equals(0),
                  "a reduction with a body has no elements here; give it init(...)", {});
  }
  return shape;
}

Elements ReduceOp::getSources(Indexing &indexing, const Element &element) {
  return indexing.atSameIndices(getOperands(), element);
}

Domain ReduceOp::getDomain(Sizes &sizes, unsigned) {
  return {sizes.broadcast(getInputs()), llvm::to_vector(getAxes())};
}

Outcome ReduceOp::buildCollective(ElementBuilder &builder, const Element &, ValueRange sources) {
  assert(getIdentity() && "combiners are expanded first");
  return {builder.reduce(getBody(), sources.take_front(getNumResults()),
                         sources.drop_front(getNumResults()), getCommutative())};
}

bool ReduceOp::isReduction() { return true; }

Values ReduceOp::buildInOrder(ElementBuilder &builder, ValueRange sources) {
  Values state(sources.slice(getNumResults(), getNumResults()));
  for (; !sources.empty(); sources = sources.drop_front(getNumOperands()))
    state = cloneCombiner(builder.e, getBody(), state, sources.take_front(getNumResults()));
  return state;
}

} // namespace kernelfuse::kernel
