// The constraints that several ops have.

#include "Constraints.h"
#include "kernelfuse/Support/Limits.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kernelfuse::kernel {

std::string describeShape(ArrayRef<int64_t> shape) {
  auto sizes = llvm::map_range(
      shape, [](int64_t size) { return ShapedType::isDynamic(size) ? "?" : std::to_string(size); });
  return "[" + llvm::join(sizes, ", ") + "]";
}

FailureOr<SmallVector<int64_t>> verifyBroadcast(Operation *op, ValueRange operands,
                                                TypeRange taken) {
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

LogicalResult verifyResultShapes(Operation *op, ValueRange results, ArrayRef<int64_t> shape) {
  for (auto [number, result] : llvm::enumerate(results))
    if (failed(verifyCompatibleShape(getShape(result.getType()), shape)) ||
        getShape(result.getType()) != getShape(results.front().getType()))
      return op->emitOpError() << "result " << number << " is " << result.getType()
                               << ", but every result must have the one shape "
                               << describeShape(shape);
  return success();
}

LogicalResult verifyTypes(Operation *op, StringRef what, TypeRange given, TypeRange wanted,
                          StringRef remedy) {
  if (given == wanted)
    return success();
  if (given.size() != wanted.size())
    return op->emitOpError() << "needs " << wanted.size() << " " << what << ", but has "
                             << given.size() << remedy;
  size_t at = llvm::mismatch(given, wanted).first - given.begin();
  return op->emitOpError() << "needs " << wanted[at] << " at position " << at << " of its " << what
                           << ", but has " << given[at] << remedy;
}

LogicalResult verifyEndOfBody(Operation *op) {
  for (Block &body : op->getRegion(0))
    if (body.empty() || !isa<YieldOp>(body.back()))
      return op->emitOpError("needs a body that ends with kernel.yield");
  return success();
}

LogicalResult verifyBody(Operation *op, TypeRange takes, TypeRange yields) {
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
            !isa<scf::IfOp, scf::YieldOp, func::CallOp, StopGradientOp, YieldOp>(op))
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

LogicalResult verifyAxis(Operation *op, int64_t axis, size_t rank) {
  if (axis >= 0 && static_cast<size_t>(axis) < rank)
    return success();
  return op->emitOpError() << "has axis " << axis << ", but rank " << rank
                           << "; an axis is at least 0 and below the rank";
}

Type withoutAxis(RankedTensorType type, int64_t axis) {
  SmallVector<int64_t> shape(type.getShape());
  shape[axis] = 1;
  return type.clone(shape);
}

} // namespace kernelfuse::kernel
