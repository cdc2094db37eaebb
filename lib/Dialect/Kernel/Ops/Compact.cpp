// What kernel.compact means. Its count becomes a reduction when combiners are expanded.

#include "Constraints.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kernelfuse::kernel {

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

Exprs CompactOp::inferSizes(Sizes &sizes, unsigned result) {
  if (result == getInputs().size())
    return {};
  Value input = getInputs()[result];
  sizes.requireEqual(sizes.getSizes(input)[0], sizes.getSizes(getMask())[0],
                     "an operand has length {} and the mask {}; they must be equal");
  return sizes.getSizes(input);
}

Elements CompactOp::getSources(Indexing &indexing, const Element &element) {
  Elements sources = indexing.atSameIndices(getInputs()[element.getResultNumber()], element);
  sources.push_back(indexing.at(getMask(), element.getIndices().front()));
  if (!getFill().empty())
    sources.push_back(indexing.at(getFill()[element.getResultNumber()], {}));
  return sources;
}

Domain CompactOp::getDomain(Sizes &sizes, unsigned result) {
  return {sizes.getSizes(getResult(result)), {0}};
}

Outcome CompactOp::buildCollective(ElementBuilder &builder, const Element &element,
                                   ValueRange sources) {
  Emitter &e = builder.e;
  Int keep = e(sources[1]), position = builder.countBefore(keep);
  Value value = sources[0];
  Destination to{.indices = Exprs(element.getIndices()), .condition = keep};
  if (!getFill().empty()) {
    // Dropped elements fill the result from its end, so the count need not be known.
    Int dropped = builder.emitIndex(to.indices[0]) - position,
        length = builder.emitIndex(builder.indexing.sizes.getSizes(getMask())[0]);
    position = e.select(keep, position, length - 1 - dropped);
    value = e.select(keep, value, sources[2]);
    to.condition = nullptr;
  }
  // The count's name is free to stand for the position.
  Element place{getCount(), element.indices.getMajorSubMap(1)};
  builder.define(place, position);
  to.indices[0] = builder.indexing.getDataIndex(place);
  return {{value}, to};
}

} // namespace kernelfuse::kernel
