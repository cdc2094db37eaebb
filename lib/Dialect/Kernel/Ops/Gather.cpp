// What kernel.gather means.

#include "Constraints.h"

using namespace mlir;

namespace kernelfuse::kernel {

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

Exprs GatherOp::inferSizes(Sizes &sizes, unsigned) {
  Exprs shape = sizes.broadcast({getSource(), getIndices()}, {{0, getAxis()}});
  sizes.requireCountable(shape, getOperands());
  return shape;
}

Elements GatherOp::getSources(Indexing &indexing, const Element &element) {
  Elements sources = indexing.atSameIndices(getIndices(), element);
  Exprs from(element.getIndices());
  from[getAxis() + from.size() - getSource().getType().getRank()] =
      indexing.getDataIndex(sources.front());
  sources.push_back(indexing.at(getSource(), from, /*unchecked=*/true));
  if (getFill())
    sources.push_back(indexing.at(getFill(), {}));
  return sources;
}

Value GatherOp::buildElement(ElementBuilder &builder, const Element &, ValueRange sources) {
  Emitter &e = builder.e;
  Int size = builder.emitIndex(builder.indexing.sizes.getSizes(getSource())[getAxis()]);
  return e.select(e.toBits(sources[0]).toSigned64().isBelow(size), sources[1],
                  getFill() ? sources[2] : e.zeros(sources[1].getType()).front());
}

int64_t GatherOp::getIndexCost() { return 1; }

} // namespace kernelfuse::kernel
