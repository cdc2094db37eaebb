// The verifiers of a loop's ops, and of its layout.

#include "kernelfuse/Dialect/Plan/IR/Loop.h"

using namespace mlir;

namespace kernelfuse::plan {

static LogicalResult verifyDimensions(Operation *op, ArrayRef<int64_t> dimensions, int64_t least) {
  auto fused = cast<FusedOp>(op->getParentOp());
  if (llvm::all_of(dimensions,
                   [&](int64_t d) { return d >= least && d < std::ssize(fused.getSizes()); }))
    return success();
  return op->emitOpError() << "needs dimensions of its loop, from " << least << " up";
}

static LogicalResult verifyState(Operation *op) {
  return op->getOperand(0).getDefiningOp<CarryOp>()
             ? success()
             : op->emitOpError("needs the result of a plan.carry");
}

LogicalResult CarryOp::verify() {
  auto advances = [&](OpOperand &use) {
    return isa<AdvanceOp>(use.getOwner()) && use.getOperandNumber() == 0;
  };
  if (getInit().getType() != getType() || llvm::count_if(getResult().getUses(), advances) != 1)
    return emitOpError("needs a first value of its type, and one plan.advance");
  return verifyDimensions(*this, getDimensions(), 1);
}

LogicalResult AdvanceOp::verify() { return verifyState(*this); }
LogicalResult LastOp::verify() { return verifyState(*this); }

LogicalResult TotalOp::verify() {
  if (getInputs().empty() || getInputs().getTypes() != getResultTypes() ||
      getIdentity().getTypes() != getResultTypes())
    return emitOpError("needs operands, results and an identity of the same types");
  if ((getPartial() || isAlongSteps(*this)) &&
      (!getCommutes() || !llvm::all_of((*this)->getUsers(), llvm::IsaPred<StoreOp>)))
    return emitOpError("is partial or along the steps, so it must commute, and only be stored");
  return verifyDimensions(*this, getDimensions(), getDimensions().size() > 1);
}

LogicalResult ExchangeOp::verify() {
  if (getIndices().size() != getDimensions().size())
    return emitOpError("needs an index for each of its dimensions");
  return verifyDimensions(*this, getDimensions(), 1);
}

LogicalResult LayoutAttr::verify(function_ref<InFlightDiagnostic()> emitError, int threads,
                                 int steps, int unroll, ArrayRef<int> spread, ArrayRef<int> each,
                                 bool staged, bool merged, int residents) {
  if (residents < 1 || (merged && !staged))
    return emitError()
           << "a layout has at least 1 resident block, and is merged only if it is staged";
  std::array counts{threads, steps, unroll};
  int64_t holders = 1;
  for (int count : spread)
    holders = std::min<int64_t>(holders * count, INT32_MAX);
  if (!llvm::all_of(llvm::concat<const int>(ArrayRef(counts), spread, each),
                    [](int count) { return count > 0 && llvm::isPowerOf2_32(count); }) ||
      spread.size() != each.size() || spread.front() * each.front() != 1 || threads < warpLanes ||
      holders > threads || unroll > steps)
    return emitError()
           << "a layout has powers of two, whole warps, threads for all that is spread, "
              "1 for dimension 0, and no more unrolled steps than a tile has";
  return success();
}

} // namespace kernelfuse::plan
