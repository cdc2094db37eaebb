// The constraints of the kernel ops, as KernelOps.td lists them.

#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"
#include "kernelfuse/Support/Limits.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kernelfuse::kernel {

static std::string describeShape(ArrayRef<int64_t> shape) {
  auto sizes = llvm::map_range(
      shape, [](int64_t size) { return ShapedType::isDynamic(size) ? "?" : std::to_string(size); });
  return "[" + llvm::join(sizes, ", ") + "]";
}

/// `taken` are the types that count, where those are not the operands' own.
static FailureOr<SmallVector<int64_t>> verifyBroadcast(Operation *op, ValueRange operands,
                                                       TypeRange taken = {}) {
  std::optional<SmallVector<int64_t>> shape =
      getBroadcastShape(taken.empty() ? TypeRange(operands) : taken);
  if (!shape)
    return op->emitOpError() << "has operands that do not broadcast: " << operands.getTypes()
                             << "; sizes that align from the right must be equal or a static 1";
  if (std::ssize(*shape) > maxRank)
    return op->emitOpError() << "has rank " << shape->size() << ", and the limit is " << maxRank
                             << "; collapse some dimensions";
  return *shape;
}

static LogicalResult verifyResultShapes(Operation *op, ValueRange results,
                                        ArrayRef<int64_t> shape) {
  for (auto [number, result] : llvm::enumerate(results))
    if (failed(verifyCompatibleShape(getShape(result.getType()), shape)) ||
        getShape(result.getType()) != getShape(results.front().getType()))
      return op->emitOpError() << "result " << number << " is " << result.getType()
                               << ", but every result must have the one shape "
                               << describeShape(shape);
  return success();
}

static LogicalResult verifyTypes(Operation *op, StringRef what, TypeRange given, TypeRange wanted,
                                 StringRef remedy = "") {
  if (given == wanted)
    return success();
  if (given.size() != wanted.size())
    return op->emitOpError() << "needs " << wanted.size() << " " << what << ", but has "
                             << given.size() << remedy;
  size_t at = llvm::mismatch(given, wanted).first - given.begin();
  return op->emitOpError() << "needs " << wanted[at] << " at position " << at << " of its " << what
                           << ", but has " << given[at] << remedy;
}

/// This comes before MLIR's own check of the block, which would not name the op that is missing.
static LogicalResult verifyEndOfBody(Operation *op) {
  for (Block &body : op->getRegion(0))
    if (body.empty() || !isa<YieldOp>(body.back()))
      return op->emitOpError("needs a body that ends with kernel.yield");
  return success();
}

static LogicalResult verifyBody(Operation *op, TypeRange takes, TypeRange yields) {
  Block &body = op->getRegion(0).front();
  if (failed(verifyTypes(op, "body arguments", body.getArgumentTypes(), takes,
                         isa<MapOp>(op) ? "; take one element of each operand"
                                        : "; take all of the earlier state, and then the later")) ||
      failed(verifyTypes(op, "yielded values", body.back().getOperandTypes(), yields,
                         "; yield one element of each result")))
    return failure();
  return success(
      llvm::all_of(body, [](Operation &inner) { return succeeded(verifyScalarOp(&inner)); }));
}

LogicalResult verifyScalarOp(Operation *root) {
  auto isScalar = [](Type type) {
    return isElementType(type) || (type.isSignlessInteger() && type.getIntOrFloatBitWidth() <= 64 &&
                                   type.getIntOrFloatBitWidth() > 0);
  };
  WalkResult walked =
      root->walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
        if (!isa_and_present<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
            !isa<scf::IfOp, scf::YieldOp, func::CallOp, YieldOp>(op))
          return op->emitOpError("is not supported in a body; use arith, math, scf.if and "
                                 "func.call, and kernel.gather to read a tensor at an index");
        for (TypeRange types : {TypeRange(op->getOperands()), TypeRange(op->getResults())})
          if (auto other = llvm::find_if_not(types, isScalar); other != types.end())
            return op->emitOpError()
                   << "uses " << *other << " in a body; use integers of up to 64 "
                   << "bits, index, f16, bf16, f32 or f64, and pass tensors as operands";
        return WalkResult::advance();
      });
  return failure(walked.wasInterrupted());
}

static LogicalResult verifyAxis(Operation *op, int64_t axis, size_t rank) {
  if (axis >= 0 && static_cast<size_t>(axis) < rank)
    return success();
  return op->emitOpError() << "has axis " << axis << ", but rank " << rank
                           << "; an axis is at least 0 and below the rank";
}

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

LogicalResult MapOp::verify() {
  if (getOutputs().empty())
    return emitOpError("needs at least one result");
  if (failed(verifyEndOfBody(*this)))
    return failure();
  FailureOr<SmallVector<int64_t>> shape = verifyBroadcast(*this, getInputs());
  return failed(shape) ? failure() : verifyResultShapes(*this, getOutputs(), *shape);
}

LogicalResult MapOp::verifyRegions() {
  return verifyBody(*this, getElementTypes(getInputs()), getElementTypes(getOutputs()));
}

LogicalResult ScanOp::verify() {
  SmallVector<Value> elements(getInputs());
  if (getHeads())
    elements.push_back(getHeads());
  FailureOr<SmallVector<int64_t>> shape = verifyBroadcast(*this, elements);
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

LogicalResult IotaOp::verify() {
  FailureOr<SmallVector<int64_t>> shape = verifyBroadcast(*this, getInput());
  if (failed(shape) || failed(verifyAxis(*this, getAxisAttr().getInt(), shape->size())))
    return failure();
  return verifyResultShapes(*this, getOutput(), *shape);
}

LogicalResult CompactOp::verify() {
  if (getInputs().empty())
    return emitOpError("needs at least one operand");
  SmallVector<Type> elements = getElementTypes(getInputs());
  if (failed(verifyTypes(*this, "result elements", getElementTypes(getOutputs()), elements)) ||
      (!getFill().empty() &&
       failed(verifyTypes(*this, "fill values", getFill().getTypes(), elements))))
    return failure();
  for (auto [input, output] : llvm::zip(getInputs(), getOutputs())) {
    ArrayRef<int64_t> shape = getShape(input.getType());
    if (shape.empty() || failed(verifyCompatibleDims({shape[0], getShape(getMask().getType())[0]})))
      return emitOpError() << "has an operand of " << input.getType() << " and a mask of "
                           << getMask().getType() << "; their lengths on axis 0 must be equal";
    if (failed(verifyBroadcast(*this, input)) || failed(verifyResultShapes(*this, output, shape)))
      return failure();
  }
  return success();
}

/// The type of a tensor that is indexed along an axis, as far as it broadcasts.
static Type withoutAxis(RankedTensorType type, int64_t axis) {
  SmallVector<int64_t> shape(type.getShape());
  shape[axis] = 1;
  return type.clone(shape);
}

LogicalResult GatherOp::verify() {
  RankedTensorType source = getSource().getType();
  int64_t axis = getAxisAttr().getInt();
  if (failed(verifyAxis(*this, axis, source.getRank())) ||
      failed(verifyTypes(*this, "result elements", getType().getElementType(),
                         source.getElementType())) ||
      (getFill() &&
       failed(verifyTypes(*this, "fill values", getFill().getType(), source.getElementType()))))
    return failure();
  FailureOr<SmallVector<int64_t>> shape = verifyBroadcast(
      *this, {getSource(), getIndices()}, {withoutAxis(source, axis), getIndices().getType()});
  return failed(shape) ? failure() : verifyResultShapes(*this, getOutput(), *shape);
}

LogicalResult ScatterOp::verify() {
  RankedTensorType base = getBase().getType();
  Type element = base.getElementType();
  int64_t axis = getAxisAttr().getInt();
  if (failed(verifyAxis(*this, axis, base.getRank())) ||
      failed(verifyTypes(*this, "values", getElementTypeOrSelf(getValues()), element)) ||
      failed(verifyTypes(*this, "result elements", getType().getElementType(), element)))
    return failure();
  if (std::optional<Combiner> named = getCombiner()) {
    if (!suits(*named, element))
      return emitOpError() << "cannot combine " << element << " with '" << stringifyCombiner(*named)
                           << "'; convert the operands";
    if (!isIndependentOfOrder(*named, element))
      return emitOpError() << "cannot combine floats with '" << stringifyCombiner(*named)
                           << "', as the bits would vary from run to run; bring equal indices "
                              "together, and use a segmented scan: kernel.scan with heads(...)";
  }
  FailureOr<SmallVector<int64_t>> shape =
      verifyBroadcast(*this, getOperands(),
                      {getValues().getType(), withoutAxis(base, axis), getIndices().getType()});
  if (failed(shape))
    return failure();
  bool fits = std::ssize(*shape) == base.getRank();
  for (int64_t d = 0; fits && d < base.getRank(); ++d)
    fits = d == axis || base.getDimSize(d) != 1 || (*shape)[d] == 1;
  if (!fits)
    return emitOpError() << "has values and indices of shape " << describeShape(*shape)
                         << "; apart from the axis, they must broadcast to the base " << base;
  return verifyResultShapes(*this, getOutput(), base.getShape());
}

} // namespace kernelfuse::kernel
