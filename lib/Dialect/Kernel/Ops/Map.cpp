// What kernel.map means. Fusion looks into its body, so that it can split there too.

#include "Constraints.h"

using namespace mlir;

namespace kernelfuse::kernel {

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

Exprs MapOp::inferSizes(Sizes &sizes, unsigned result) {
  if (result > 0)
    return sizes.getSizes(getResult(0));
  Exprs shape = sizes.broadcast(getInputs());
  sizes.requireCountable(shape, getInputs());
  return shape;
}

Elements MapOp::getSources(Indexing &indexing, const Element &element) {
  return indexing.atSameIndices(getBody().front().back().getOperand(element.getResultNumber()),
                                element);
}

} // namespace kernelfuse::kernel
