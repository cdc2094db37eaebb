// What kernel.scatter means.

#include "Constraints.h"
#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kernelfuse::kernel {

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
    if (!isIndependentOfOrder(*named, element) && named != Combiner::Add)
      return emitOpError() << "cannot combine floats with '" << stringifyCombiner(*named)
                           << "'; use add, min or max, or bring equal indices together and use a "
                              "segmented scan: kernel.scan with heads(...)";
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

Exprs ScatterOp::inferSizes(Sizes &sizes, unsigned) {
  sizes.requireCountable(getDomain(sizes, 0).sizes, getOperands());
  return sizes.getSizes(getBase());
}

Elements ScatterOp::getSources(Indexing &indexing, const Element &element) {
  return indexing.atSameIndices({getValues(), getIndices(), getBase()}, element);
}

Domain ScatterOp::getDomain(Sizes &sizes, unsigned) {
  return {sizes.broadcast(getOperands(), {{1, getAxis()}}), {}};
}

Outcome ScatterOp::buildCollective(ElementBuilder &builder, const Element &element,
                                   ValueRange sources) {
  Destination to{.indices = Exprs(element.getIndices()), .unchecked = true};
  to.combiner = getCombiner();
  AffineExpr &along = to.indices[getAxis()];
  // This always holds, but it keeps the store from being taken for one that the axis shares.
  to.condition = builder.emitIndex(along) >= 0;
  along = builder.indexing.getDataIndex(builder.indexing.at(getIndices(), element.getIndices()));
  return {{sources.front()}, to};
}

Value ScatterOp::getInitialValue() { return getBase(); }

} // namespace kernelfuse::kernel
