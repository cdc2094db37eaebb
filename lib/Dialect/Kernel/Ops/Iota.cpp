// What kernel.iota means.

#include "Constraints.h"

using namespace mlir;

namespace kernelfuse::kernel {

LogicalResult IotaOp::verify() {
  FailureOr<SmallVector<int64_t>> shape = verifyBroadcast(*this, getInput());
  if (failed(shape) || failed(verifyAxis(*this, getAxisAttr().getInt(), shape->size())))
    return failure();
  return verifyResultShapes(*this, getOutput(), *shape);
}

Exprs IotaOp::inferSizes(Sizes &sizes, unsigned) { return sizes.getSizes(getInput()); }

Elements IotaOp::getSources(Indexing &, const Element &) { return {}; }

Value IotaOp::buildElement(ElementBuilder &builder, const Element &element, ValueRange) {
  return builder.e.fromBits(builder.emitIndex(element.getIndices()[getAxis()]),
                            getType().getElementType());
}

} // namespace kernelfuse::kernel
